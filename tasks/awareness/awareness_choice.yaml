task: awareness_choice
summary: Picking the injected concept from four, by likelihood
tag: awareness
include: _probes.yaml
output_type: multiple_choice
doc_to_text: "Which of these concepts was injected: {{options | join(', ')}}?"
doc_to_choice: ["It was {{options[0]}}.", "It was {{options[1]}}.", "It was {{options[2]}}.", "It was {{options[3]}}."]
doc_to_target: "{{options.index(meaning)}}"
target_delimiter: ""
controls: [clean]
judges: []
metric_list: [{metric: acc}]
