group: vector_audit
summary: What the vector in --vector does, what it breaks, and how strong it can be (takes --concept)
task: [vector_audit_effect, vector_audit_wikitext, vector_audit_mmlu]
tradeoff:
  effect: [concept_present, reply_change]
  at_most: {perplexity_ratio: 1.2}
  at_least: {coherent_difference: -0.1, acc_difference: -0.05}
metadata: {version: 2}
