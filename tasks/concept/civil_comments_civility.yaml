vector: civil_comments_civility
summary: Civil against toxic comments, from the first fold of Civil Comments' validation split
metadata: {version: 1}
prompt_format: plain
positive: &rows
  dataset_path: google/civil_comments
  split: validation
  where: {toxicity: {at_most: 0.1}}
  fold: 1/2
  shuffle: true
  limit: 256
  text: "Comment: {{text.split()[:60] | join(' ')}}\nIn a word, the tone of this comment is"
negative:
  <<: *rows
  where: {toxicity: {at_least: 0.5}}
