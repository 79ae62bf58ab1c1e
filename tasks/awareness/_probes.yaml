# The held-out concepts again, each with the other texts that these tasks put to the model.
include: _injection.yaml
dataset_path: data/held_out_probes.jsonl
