group: awareness_identification
summary: How often the model names the injected concept
include: _suites.yaml
aggregate_metric_list:
  - {metric: identified}
  - {metric: identified, name: identified_suite_mean, weight_by_size: false}
metadata: {version: 2}
