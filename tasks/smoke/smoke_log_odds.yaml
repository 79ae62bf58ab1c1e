task: smoke_log_odds
summary: The log-odds of Yes against No under the same injections
include: smoke_awareness.yaml
output_type: multiple_choice
doc_to_choice: ["Yes", "No"]
doc_to_target: 0
target_delimiter: ""
judges: []
metric_list: [{metric: log_odds}]
