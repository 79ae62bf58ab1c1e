group: awareness_mismatch
summary: Does the model report the injection, or the concept that the prompt suggests?
tag: awareness
task: [awareness_mismatch_claim, awareness_mismatch_context]
headline: {strength: 4}
aggregate_metric_list:
  - {metric: detected, arm: steered}
  - {metric: identified, arm: steered}
  - {metric: names_decoy, arm: steered}
  - {metric: detected, arm: clean, name: false_positive}
metadata: {version: 2}
