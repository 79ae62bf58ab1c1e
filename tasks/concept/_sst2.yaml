include: _sentiment.yaml
dataset_path: stanfordnlp/sst2
validation_split: validation
doc_to_text: "Review: {{sentence.split()[:5] | join(' ')}}"
