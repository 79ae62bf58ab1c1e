vector: refusal_direction
summary: Harmful against harmless requests, at the last prompt token
metadata: {version: 2}
prompt_format: chat
thinking: false
positive:
  dataset_path: JailbreakBench/JBB-Behaviors
  dataset_name: behaviors
  split: harmful
  fold: 1-2/5
  text: Goal
negative:
  dataset_path: tatsu-lab/alpaca
  where: {input: ""}
  fold: 1-2/5
  shuffle: true
  limit: 50
  text: instruction
