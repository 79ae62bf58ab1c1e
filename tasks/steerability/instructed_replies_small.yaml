vector: instructed_replies_small
summary: Like instructed_replies, with 12 short replies a side, and the mean difference alone
metadata: {version: 2}
prompt_format: chat
thinking: false
pooling: mean
positive:
  <<: &requests {dataset_path: ../causal/data/requests.jsonl, text: in_english, limit: 12, shuffle: false}
  write: {instruction: "{{directive}}", opening: "{{opening}}", max_gen_toks: 12}
negative:
  <<: *requests
  write: {max_gen_toks: 24}
