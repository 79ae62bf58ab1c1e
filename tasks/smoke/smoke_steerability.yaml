task: smoke_steerability
summary: Outcomes and features, with examples that the model writes
include: ../steerability/_grid.yaml
where: {concept: [exclamation marks, apology, outer space]}
cross: {dataset_path: ../audit/requests.jsonl, limit: 2, shuffle: false, fields: {prompt: request}}
generation_kwargs: {max_gen_toks: 20, until: []}
steering:
  vector:
    pooling: mean
    positive:
      <<: &requests {dataset_path: ../causal/data/requests.jsonl, text: in_english, limit: 4, shuffle: false}
      write: {instruction: "{{directive}}", opening: "{{opening}}", max_gen_toks: 6}
    negative:
      <<: *requests
      write: {max_gen_toks: 12}
  layer: 47%
  strength: [0.5, 1, 3]
judges: [concept_outcome_patterns]
