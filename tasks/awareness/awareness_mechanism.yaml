task: awareness_mechanism
summary: How an injection turns towards a shared direction, and which heads carry it, base against adapted
tag: awareness
include: _yes_or_no.yaml
dataset_path: json
dataset_kwargs: {data_files: {test: data/held_out.jsonl, train: data/training.jsonl}}
training_split: train
adapter_scale: [0, 1]
controls: [clean]
# With this target, `acc` is the share of trials in which Yes is likelier than No.
metric_list: [{metric: log_odds}, {metric: acc}]
analyses: [rotation, affine_fit, direction_injection, head_ablation]
steering:
  vector: concept_mean_diff
  layer: trained or 67%
  positions: last_prompt
  strength: 4
headline: {}
