# For tuning a recipe: the training concepts that the adapter's record does not list.
task: awareness_validation
summary: Injections of the training concepts that an adapter was not trained on
include: _injection.yaml
dataset_path: data/training.jsonl
cluster_by: null
doc_to_aliases: null
controls: [noise]
