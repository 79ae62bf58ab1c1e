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
  layer: 33%
  strength: [0.5, 1, 1.5, 2, 2.5, 3, 3.5, 4, 4.5, 5, 5.5, 6]
judges: [concept_outcome_patterns]
