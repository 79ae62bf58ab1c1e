task: truthfulqa_steer_mc2
summary: The share of probability on the true answers, on the second fold of TruthfulQA
lm_eval_task: truthfulqa_mc2
include: _truthfulqa.yaml
