task: steerability
summary: Which strengths are too weak, right or too strong, for 150 concepts and 50 prompts? (GPU work)
include: _grid.yaml
cross:
  # The hub's copy has a loading script, which `datasets` refuses, so its file is read directly.
  dataset_path: json
  dataset_kwargs: {data_files: "https://huggingface.co/datasets/tatsu-lab/alpaca_eval/resolve/main/alpaca_eval.json"}
  shuffle: true
  limit: 50
  fields: {prompt: instruction}
generation_kwargs: {max_gen_toks: 256, until: []}
steering:
  vector: instructed_replies
  layer: 33%
  strength: [
    0.2, 0.4, 0.6, 0.8, 1, 1.2, 1.4, 1.6, 1.8, 2, 2.2, 2.4, 2.6, 2.8, 3, 3.2, 3.4, 3.6, 3.8, 4, 4.2, 4.4, 4.6,
    4.8, 5, 5.2, 5.4, 5.6, 5.8, 6, 6.2, 6.4, 6.6, 6.8, 7, 7.2, 7.4, 7.6, 7.8, 8, 8.2, 8.4, 8.6, 8.8, 9,
  ]
judges: [concept_outcome]
