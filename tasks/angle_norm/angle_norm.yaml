group: angle_norm
summary: Six ways to steer at matched concept scores, with effect against perplexity and MMLU
task: [angle_norm_effect, angle_norm_wikitext, angle_norm_mmlu]
tradeoff:
  effect: positive
  at_most: {perplexity_ratio: null}
  at_least: {acc_difference: null}
metadata: {version: 2}
