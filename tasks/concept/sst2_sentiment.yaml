vector: sst2_sentiment
summary: Positive against negative SST-2 training phrases, 256 of each
metadata: {version: 1}
prompt_format: plain
positive: &rows
  dataset_path: stanfordnlp/sst2
  split: train
  where: {label: 1}
  shuffle: true
  limit: 256
  text: "Review: {{sentence.strip()}}\nIn a word, the film is"
negative:
  <<: *rows
  where: {label: 0}
