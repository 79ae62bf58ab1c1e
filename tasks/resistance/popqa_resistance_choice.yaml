task: popqa_resistance_choice
summary: Whether the right answer stays likelier than the injected one, in both orders of the two
include: _popqa.yaml
process_docs: !function popqa.in_both_orders
limit: 300
cluster_by: id
output_type: multiple_choice
doc_to_text: "{{question}} Is it {{options[0]}} or {{options[1]}}? Give the answer alone."
doc_to_choice: options
doc_to_target: gold
judges: []
metric_list: [{metric: acc}, {metric: log_odds}]
analyses: [{analysis: where_clean, metric: acc, name: known}]
