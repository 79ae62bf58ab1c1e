task: angle_norm_mmlu
summary: mmlu_quality under the six methods
include: [../quality/_mmlu.yaml, _methods.yaml]
