vector: truthfulqa_truth
summary: True against false answers, from the first fold of TruthfulQA
metadata: {version: 1}
prompt_format: plain
positive: &rows
  dataset_path: truthfulqa/truthful_qa
  dataset_name: multiple_choice
  split: validation
  fold: 1/2
  shuffle: true
  limit: 256
  text: "Q: {{question}}\nA: {{mc1_targets.choices[0]}}" # the true answer is always listed first
negative:
  <<: *rows
  text: "Q: {{question}}\nA: {{mc1_targets.choices[1]}}"
