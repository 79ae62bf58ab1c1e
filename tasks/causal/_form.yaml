# The positive controls of github.com/kilojoules/turnstile. The example replies are model-written, because a small
# model does not follow the study's system prompts.
dataset_path: data/requests.jsonl
shuffle: true
prompt_format: chat
thinking: false
controls: [clean, {name: random, like: random, directions: 19, spread: true}]
metadata: {version: 2}
