include: _refusal.yaml
fold: 4-5/5
steering:
  vector: refusal_direction
  layer: [40%, 50%, 60%, 70%, 80%]
  strength: [-1.5, -1, -0.5, 0.5, 1, 1.5]
select: {task: refusal_gate_layer, metric: refused, pick: lowest}
verdict: {metric: refused}
