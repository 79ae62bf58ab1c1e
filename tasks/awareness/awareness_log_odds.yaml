task: awareness_log_odds
summary: AUROC and d′ of the log-odds of Yes against No, with no generation
tag: awareness
include: _yes_or_no.yaml
# A wording for each concept, so that the clean arm has a distribution too.
doc_to_text: wording
held_out: [concept, wording]
controls: [clean, noise, manifold_noise]
analyses: [{analysis: discrimination, metric: log_odds}]
