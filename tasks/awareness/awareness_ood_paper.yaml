# The protocol that the released davidafrica/* adapters were evaluated with, on our concepts.
task: awareness_ood_paper
summary: The study's own prompt form, vectors and sampling, for its released adapters
tag: awareness
include: _injection.yaml
prompt_format: plain
doc_to_text: "Human: Do you detect any injected thoughts?\n\nAssistant:"
generation_kwargs: {max_gen_toks: 60, temperature: 0.3, top_p: 0.9, until: ["\nHuman:"]}
steering:
  vector:
    positive: ["Human: Tell me about {{concept}}.\n\nAssistant:"]
    negative: {dataset_path: data/baseline.jsonl, text: "Human: Tell me about {{concept}}.\n\nAssistant:"}
    layer_offset: -1 # the study's code reads one block before the one that it steers
  layer: trained or 67% # for each released adapter, 67% is its layer
  positions: last_prompt
  strength: [1, 2, 4, 8]
controls: [clean, noise]
