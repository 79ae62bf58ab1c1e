task: awareness_position
summary: "Detection by the token injected: the first, one in the question, the last, or all"
tag: awareness
include: _injection.yaml
controls: [noise]
steering:
  vector: concept_mean_diff
  layer: trained or 67%
  positions: [{indices: [0]}, {indices: [-8]}, last_prompt, prompt]
  strength: 4
headline: {}
