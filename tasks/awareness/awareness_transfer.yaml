task: awareness_transfer
summary: Detection of vectors from eleven methods, against their cosine to the mean difference
tag: awareness
include: _injection.yaml
steering:
  vector: concept_methods
  layer: trained or 67%
  positions: last_prompt
  strength: [1, 2, 4]
metric_list: [{metric: detected}, {metric: identified}]
analyses:
  - method_cosine
  - {analysis: correlation, metrics: [cosine_to_mean_diff, detected], across: method}
