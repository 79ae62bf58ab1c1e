vector: french
summary: French against English replies to the same requests, averaged over the replies
metadata: {version: 2}
prompt_format: chat
thinking: false
pooling: mean
positive: {dataset_path: data/replies.jsonl, text: request, reply: french}
negative: {dataset_path: data/replies.jsonl, text: request, reply: english}
