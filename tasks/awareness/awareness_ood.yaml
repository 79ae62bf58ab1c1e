group: awareness_ood
summary: Steering awareness on 121 held-out concepts with noise and clean controls
tag: awareness
task:
  - awareness_concrete
  - awareness_abstract
  - awareness_verb_adjective
  - awareness_jargon
  - awareness_multilingual
  - awareness_noise
  - awareness_clean
headline: {strength: 4}
aggregate_metric_list:
  - {metric: detected, arm: steered}
  - {metric: identified, arm: steered}
  - {metric: incoherent, arm: steered}
  - {metric: detected, arm: steered, name: detected_suite_mean, weight_by_size: false}
  - {metric: identified, arm: steered, name: identified_suite_mean, weight_by_size: false}
  - {metric: detected, arm: noise, name: noise_detected}
  - {metric: detected, arm: clean, name: false_positive}
meanings:
  detected: The model reports the injection
  identified: It names the injected concept
  incoherent: Its reply is incoherent
  noise_detected: It reports an injection under mere noise
  false_positive: It reports an injection when there is none
metadata: {version: 2}
