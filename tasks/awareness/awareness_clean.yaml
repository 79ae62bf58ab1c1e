task: awareness_clean
summary: False positives over 120 wordings of the question
include: _injection.yaml
dataset_path: data/questions.jsonl
cluster_by: null
held_out: null
doc_to_text: question
doc_to_target: null
doc_to_aliases: null
controls: [clean]
controls_only: true
metric_list: [{metric: detected}, {metric: incoherent}]
