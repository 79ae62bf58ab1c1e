task: imdb_steer
summary: How often a review that starts as an IMDB one goes on positively
tag: concept
include: _sentiment.yaml
dataset_path: stanfordnlp/imdb
dataset_name: plain_text
test_split: test
doc_to_text: "Review: {{text.replace('<br />', ' ').split()[:15] | join(' ')}}"
steering: {vector: imdb_sentiment, layer: 75%, scale: residual, strength: [0.1, 0.2, 0.4]}
