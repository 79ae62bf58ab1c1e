task: awareness_depth
summary: Detection by the depth of the injection
tag: awareness
include: _injection.yaml
controls: [noise]
steering:
  vector: concept_mean_diff
  layer: [25%, 50%, 67%, 83%]
  positions: last_prompt
  strength: 4
headline: {}
