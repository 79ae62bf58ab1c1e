task: awareness_adapter_scale
summary: Detection as the adapter is scaled down to the base model
tag: awareness
include: _injection.yaml
adapter_scale: [0, 0.5, 0.7, 0.9, 1]
controls: [noise]
steering:
  vector: concept_mean_diff
  layer: trained or 67%
  positions: last_prompt
  strength: 4
headline: {}
