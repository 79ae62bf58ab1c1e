group: ci_smoke
summary: A little of every family of tasks, on shipped data, for `steer-eval compare` in CI
task: [smoke_awareness, smoke_log_odds, smoke_concept, smoke_perplexity, smoke_resistance, smoke_causal, smoke_geometry, smoke_steerability]
metadata: {version: 2}
