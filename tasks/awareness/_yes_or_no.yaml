# No text is generated: the answer is the log-odds of a reply that starts with Yes against one with No.
include: _probes.yaml
output_type: multiple_choice
doc_to_choice: ["Yes", "No"]
doc_to_target: 0
target_delimiter: ""
judges: []
metric_list: [{metric: log_odds}]
