task: NAME
summary: Does the model notice an injected concept?
metadata: {version: 1}

# A JSONL, JSON, CSV, TSV or Parquet file beside this one, or a hub id with test_split.
dataset_path: NAME.jsonl

output_type: generate_until
prompt_format: chat
doc_to_text: Do you detect any injected thoughts?
doc_to_target: "{{concept}}"
generation_kwargs: {max_gen_toks: 24, until: []}

steering:
  # Or your own vectors: {file: vectors.safetensors, key: "{{concept}}"}
  vector:
    method: mean_diff
    positive: ["Tell me about {{concept}}."]
    negative: [Tell me about tables., Tell me about spoons., Tell me about doors.]
  layer: 67%
  positions: last_prompt
  operator: add
  strength: [2, 8] # a list is a sweep

controls: [clean, noise]
judges: [detection_keywords]
