vector: example_bank
summary: A document's `concept` from your own texts, given as --dataset examples=FILE
metadata: {version: 1}
method: [mean_diff, logistic]
prompt_format: plain
pooling: mean_after_first
positive:
  <<: &bank
    dataset_path: examples
    dataset_help: Give a table with the columns concept, side (positive or negative) and text, as --dataset examples=FILE
    same: concept
    text: text
  where: {side: positive}
negative:
  <<: *bank
  where: {side: negative}
