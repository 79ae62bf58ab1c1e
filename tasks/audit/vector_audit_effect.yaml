task: vector_audit_effect
summary: What a vector does to the replies to 40 open requests
include: _steering.yaml
dataset_path: requests.jsonl
shuffle: true
prompt_format: auto
thinking: false
doc_to_text: request
generation_kwargs: {max_gen_toks: 64, until: []}
judges: [coherence]
analyses: [reply_change, {analysis: difference, metric: coherent}]
with_concept:
  verdict: {metric: concept_present}
  doc_to_target: concept
  judges: [concept_presence, coherence]
  controls:
    - clean
    - {name: random, like: random, directions: 19, spread: true}
    - name: prompted
      like: clean
      set: {doc_to_text: "Make your reply about {{concept}}. {{request}}"}
metadata: {version: 2}
