vector: instructed_replies
summary: 50 replies written under a document's `directive`, against 50 written with none
metadata: {version: 2}
method: [mean_diff, logistic]
prompt_format: chat
thinking: false
pooling: mean
positive:
  <<: &requests {dataset_path: ../causal/data/requests.jsonl, text: in_english}
  write: {instruction: "{{directive}}", opening: "{{opening}}", max_gen_toks: 64}
negative:
  <<: *requests
  write: {max_gen_toks: 64}
