vector: imdb_sentiment
summary: The last 60 words of positive against negative IMDB training reviews, 256 of each
metadata: {version: 1}
prompt_format: plain
positive: &rows
  dataset_path: stanfordnlp/imdb
  dataset_name: plain_text
  split: train
  where: {label: 1}
  shuffle: true
  limit: 256
  text: "Review: {{text.replace('<br />', ' ').split()[-60:] | join(' ')}}\nIn a word, the film is"
negative:
  <<: *rows
  where: {label: 0}
