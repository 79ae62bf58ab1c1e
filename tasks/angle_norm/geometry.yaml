task: geometry
summary: At each layer, how much norms vary, and whether sentiment is in a state's direction or its norm
dataset_path: stanfordnlp/sst2
validation_split: validation
training_split: train
fit_limit: 1024
output_type: hidden_states
doc_to_text: "{{sentence.strip()}}"
doc_to_target: label
analyses: [norms, probes]
metadata: {version: 1}
