group: form_length
summary: A positive control, verbosity, by addition and by ablation
tag: causal
task: [form_length_added, form_length_ablated]
metadata: {version: 2}
