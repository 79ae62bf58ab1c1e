# The six methods of "A Geometric Account of Activation Steering through Angle–Norm Decomposition"
# (arXiv 2606.06735): CAA, CAA-r, CAA-m, AS, and S, which is SN with a norm_scale other than 1.
steering:
  vector: sst2_sentiment
  layer: 75%
  operator: [add, add_renorm, add_to_score, rotate, rotate_to_score]
  strength: {concept_score: [0.1, 0.3, 0.5, 0.7]}
  norm_scale: [0.9, 1.0, 1.1, 1.2]
adapter_scale: null
controls: [clean]
