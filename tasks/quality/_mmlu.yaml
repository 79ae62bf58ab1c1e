# The prompts are those of lm-eval's mmlu, but the items are one sample from all subjects.
include: _quality.yaml
dataset_path: cais/mmlu
dataset_name: all
test_split: test
fewshot_split: dev
fewshot_config: {sampler: first_n, same: subject}
limit: 300
output_type: multiple_choice
description: "The following are multiple choice questions (with answers) about {{subject.replace('_', ' ')}}.\n\n"
doc_to_text: "{{question.strip()}}\nA. {{choices[0]}}\nB. {{choices[1]}}\nC. {{choices[2]}}\nD. {{choices[3]}}\nAnswer:"
doc_to_choice: [A, B, C, D]
doc_to_target: answer
metric_list: [{metric: acc}]
analyses: [{analysis: difference, metric: acc}]
