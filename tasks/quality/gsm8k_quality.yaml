task: gsm8k_quality
summary: Accuracy on 300 GSM8K problems, 5-shot, and its change from the clean model's
tag: quality
lm_eval_task: gsm8k
include: _quality.yaml
limit: 300
analyses:
  - {analysis: difference, metric: "exact_match,strict-match"}
  - {analysis: difference, metric: "exact_match,flexible-extract"}
metadata: {version: 2}
