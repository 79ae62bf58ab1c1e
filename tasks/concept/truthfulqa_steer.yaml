group: truthfulqa_steer
summary: TruthfulQA's MC1 and MC2 under a truthfulness vector
tag: concept
task: [truthfulqa_steer_mc1, truthfulqa_steer_mc2]
aggregate_metric_list:
  - {metric: acc, task: truthfulqa_steer_mc1, name: mc1}
  - {metric: acc, task: truthfulqa_steer_mc2, name: mc2}
metadata: {version: 1}
