board: steerability
title: Steerability
summary: Can a model be steered, and do a reply's first six tokens tell at which strength?
metadata: {version: 1}
rankings:
  - title: Predictors, on new prompts
    summary: Each row is a predictor from steer-eval predictor train. Its search is the one picked in validation.
    tasks: [steerability, steerability_medium, steerability_small]
    columns:
      - {name: unseen, title: "Macro-F1, unseen concepts", metric: macro_f1, arm: predictor, at: {concepts: unseen}}
      - {name: seen, title: "Macro-F1, seen concepts", metric: macro_f1, arm: predictor, at: {concepts: seen}}
      - {name: strength_only, title: "Strength alone, unseen", metric: macro_f1, arm: strength_only, at: {concepts: unseen}}
      - {name: steerable, title: Some strength succeeds, metric: success, arm: exhaustive, at: &all {concepts: all}}
      - {name: successes_kept, title: Search keeps, metric: successes_kept, arm: ranked, at: *all}
      - {name: share_of_tokens, title: Search's share of tokens, metric: share_of_tokens, arm: ranked, at: *all, better: lower}
reported:
  - title: The study's predictors
    source: >-
      From "When is Your LLM Steerable?" (arXiv 2606.11599), as macro-F1 on seen / unseen concepts. Its labels come
      from an LLM judge, and its test prompts occur in training under other concepts.
    header: [Model, Mean difference, Probe]
    rows:
      - [Qwen3-1.7B, 0.80 / 0.70, 0.74 / 0.69]
      - [gemma-2-2b-it, 0.81 / 0.69, 0.70 / 0.66]
      - [Llama-3.2-3B-Instruct, 0.80 / 0.72, 0.68 / 0.65]
