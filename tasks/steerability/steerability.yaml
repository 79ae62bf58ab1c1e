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
  layer: 37%
  strength: [
    0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1, 1.1, 1.2, 1.3, 1.4, 1.5, 1.6, 1.7, 1.8, 1.9, 2, 2.1, 2.2, 2.3,
    2.4, 2.5, 2.6, 2.7, 2.8, 2.9, 3, 3.1, 3.2, 3.3, 3.4, 3.5, 3.6, 3.7, 3.8, 3.9, 4, 4.1, 4.2, 4.3, 4.4, 4.5,
  ]
judges: [concept_outcome]
