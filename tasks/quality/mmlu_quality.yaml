task: mmlu_quality
summary: Accuracy on 300 MMLU items, and its change from the clean model's
tag: quality
include: _mmlu.yaml
