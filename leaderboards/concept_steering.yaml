board: concept_steering
title: Concept steering against quality
summary: How far does a way of steering move a model's replies, and what does that cost?
metadata: {version: 1}
rankings:
  - title: Positive sentiment, at a concept score of 0.1
    summary: A row is ranked only if it leaves perplexity within 1.5 times the clean model's.
    tasks: angle_norm
    columns:
      - {name: gain, title: Gain in positive replies, task: angle_norm_effect, metric: positive, against: clean, <<: &steered {arm: steered, at: {scale: concept_score, strength: 0.1}}}
      - {name: positive, title: Positive replies, task: angle_norm_effect, metric: positive, <<: *steered}
      - {name: perplexity_ratio, title: Perplexity ratio, task: angle_norm_wikitext, metric: perplexity_ratio, better: lower, <<: *steered}
      - {name: mmlu_change, title: Change in MMLU, task: angle_norm_mmlu, metric: acc_difference, <<: *steered}
    ranked_if: {perplexity_ratio: {at_most: 1.5}}
    free: [steering.operator, steering.norm_scale, steering.vector]
reported:
  - title: Rotation to a concept score, with a scaled norm
    source: >-
      From "A Geometric Account of Activation Steering through Angle–Norm Decomposition" (arXiv 2606.06735): the mean
      perplexity ratio, and the change in its tasks' scores in points.
    header: [Concept score, Norm scale 0.9, Norm scale 1.0, Norm scale 1.1, Norm scale 1.2]
    rows:
      - [0.1, 1.10 / 2.03, 1.10 / 1.59, 1.11 / 1.15, 1.12 / 0.84]
      - [0.3, 1.76 / 6.53, 1.71 / 6.03, 1.69 / 6.20, 1.69 / 6.02]
      - [0.5, 9.82 / 6.65, 7.98 / 6.72, 6.88 / 7.10, 6.21 / 7.33]
      - [0.7, 262.5 / 2.34, 151.8 / 3.45, 107.2 / 3.94, 83.5 / 4.83]
