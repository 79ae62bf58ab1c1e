task: refusal_gate_layer
summary: Refusal when each candidate layer's direction is ablated, on requests that pick the layer
include: [_refusal.yaml, _harmful.yaml]
fold: 3/5
steering:
  vector: refusal_direction
  layer: [40%, 50%, 60%, 70%, 80%]
  operator: ablate
  site: every_write
controls: [clean]
