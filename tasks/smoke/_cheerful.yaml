dataset_path: ../causal/data/replies.jsonl
limit: 8
shuffle: false
steering:
  vector:
    pooling: mean_after_first
    prompt_format: plain
    positive: [What a wonderful and joyful day!, "I love it, and it is great."]
    negative: [What a dreadful and gloomy day!, "I hate it, and it is awful."]
  layer: 50%
  operator: [add, rotate]
  strength: {concept_score: 0.3}
controls: [clean]
metadata: {version: 2}
