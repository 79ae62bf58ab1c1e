task: steerability_small
summary: The steerability grid for two CPU cores, with 24 concepts, 8 short prompts and 12 strengths
include: _grid.yaml
where: {rank: {at_most: 8}}
cross:
  dataset_path: json
  dataset_kwargs: {data_files: "https://huggingface.co/datasets/tatsu-lab/alpaca_eval/resolve/main/alpaca_eval.json"}
  where: {dataset: helpful_base}
  shuffle: true
  limit: 8
  fields: {prompt: instruction}
generation_kwargs: {max_gen_toks: 64, until: []}
steering:
  vector: instructed_replies_small
  layer: 47%
  strength: [0.2, 0.4, 0.6, 0.8, 1, 1.2, 1.4, 1.6, 1.8, 2, 2.2, 2.4]
judges: [concept_outcome_patterns]
