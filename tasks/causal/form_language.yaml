group: form_language
summary: A positive control, French, by addition and by ablation
tag: causal
task: [form_language_added, form_language_ablated]
metadata: {version: 2}
