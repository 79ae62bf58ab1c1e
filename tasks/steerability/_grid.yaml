# The protocol of "When is Your LLM Steerable?" (arXiv 2606.11599), on model-written concepts of our own.
# docs/steerability.md lists the differences.
dataset_path: data/concepts.jsonl
shuffle: true
cluster_by: concept
prompt_format: chat
thinking: false
doc_to_text: prompt
doc_to_target: concept
controls: [clean]
features: {}
analyses: [{analysis: unless_clean, metric: present, otherwise: success}]
verdict: null
meanings:
  under: Steering is too weak
  success: Steering succeeds
  over: Steering breaks the reply
  present: The concept appears
metadata: {version: 2}
