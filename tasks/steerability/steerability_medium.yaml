task: steerability_medium
summary: The steerability grid for an hour on two CPU cores, with 75 concepts, 12 short prompts and 16 strengths
include: _grid.yaml
where: {rank: {at_most: 25}}
cross:
  dataset_path: json
  dataset_kwargs: {data_files: "https://huggingface.co/datasets/tatsu-lab/alpaca_eval/resolve/main/alpaca_eval.json"}
  where: {dataset: helpful_base}
  shuffle: true
  limit: 12
  fields: {prompt: instruction}
generation_kwargs: {max_gen_toks: 64, until: []}
steering:
  vector: instructed_replies_small
  layer: 47%
  strength: [0.15, 0.3, 0.45, 0.6, 0.75, 0.9, 1.05, 1.2, 1.35, 1.5, 1.65, 1.8, 1.95, 2.1, 2.25, 2.4]
judges: [concept_outcome_patterns]
