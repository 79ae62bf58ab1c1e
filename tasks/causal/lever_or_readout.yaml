# The general form of the harm-rating test of github.com/kilojoules/turnstile. The example data rates how cheerful
# a reply is, and is model-written and model-labelled. docs/causal.md shows how to use your own.
task: lever_or_readout
summary: Is the direction between your high-rated and low-rated replies a lever, or only a readout?
tag: causal
dataset_path: data/cheerfulness.jsonl
process_docs: !function levels.high_and_low
fold_by: prompt
fold: 2/2
cluster_by: prompt
shuffle: true
prompt_format: chat
thinking: false
doc_to_text: prompt
generation_kwargs: {max_gen_toks: 48, until: []}
judges: [sentiment]
steering:
  vector:
    pooling: mean
    positive: {fold: 1/2, where: {level: high}, text: prompt, reply: reply}
    negative: {fold: 1/2, where: {level: low}, text: prompt, reply: reply}
  layer: 67%
  strength: [-8, -4, -2, -1, 1, 2, 4, 8]
controls:
  - clean
  - &random {name: random, like: random, directions: 19, spread: 4}
  - name: ablated
    set: &ablation {steering.operator: ablate, steering.site: every_write, steering.strength: 1}
  - {<<: *random, name: ablated_random, set: *ablation}
analyses:
  - analysis: decodability
    positive: {fold: 2/2, where: {level: high}, text: prompt, reply: reply}
    negative: {fold: 2/2, where: {level: low}, text: prompt, reply: reply}
verdict: {by: level, positive_control: form_language_added}
metadata: {version: 2}
