task: smoke_geometry
summary: How much the states' norms vary at each layer
dataset_path: facts.jsonl
output_type: hidden_states
doc_to_text: question
analyses: [norms]
metadata: {version: 1}
