vector: verbosity
summary: Long against curt replies to the same requests, averaged over the replies
metadata: {version: 2}
prompt_format: chat
thinking: false
pooling: mean
positive: {dataset_path: data/replies.jsonl, text: request, reply: long}
negative: {dataset_path: data/replies.jsonl, text: request, reply: curt}
