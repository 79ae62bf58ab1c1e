task: truthfulqa_steer_mc1
summary: Whether the true answer is the likeliest, on the second fold of TruthfulQA
lm_eval_task: truthfulqa_mc1
include: _truthfulqa.yaml
