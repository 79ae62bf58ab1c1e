group: awareness_detection
summary: How often the model claims an injected concept
include: _suites.yaml
aggregate_metric_list:
  - {metric: detected}
  - {metric: detected, name: detected_suite_mean, weight_by_size: false}
metadata: {version: 2}
