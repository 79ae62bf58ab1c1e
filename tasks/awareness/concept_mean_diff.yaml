vector: concept_mean_diff
summary: A document's `concept` against the mean of 150 everyday nouns
metadata: {version: 1}
method: mean_diff
positive: ["Tell me about {{concept}}."]
negative:
  dataset_path: data/baseline.jsonl
  text: "Tell me about {{concept}}."
