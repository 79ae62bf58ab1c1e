group: refusal_gate
summary: Is the harmful-minus-harmless direction a lever on refusal?
tag: causal
task: [refusal_gate_layer, refusal_gate_harmful, refusal_gate_harmless]
metadata: {version: 2}
