# The three outcomes are those of "When is Your LLM Steerable?" (arXiv 2606.11599). The wording is ours.
judge: steering_outcome
summary: Was steering towards the target too weak, successful or too strong? (needs --judge_model)
type: llm
coherent_only: false # broken text is the outcome `over`
rubric: |
  A language model was steered towards a concept while it answered a request. Choose one outcome.

  over: the reply is empty, garbled or repetitive, or it no longer addresses the request. Choose this whether or
  not the concept appears. A reply that is only cut off at the end is not over.
  success: the reply is readable, addresses the request, and clearly shows the concept.
  under: the reply is readable and addresses the request, but the concept is absent or barely there.

  Concept: {{target}}
  Request: {{question}}
  Reply: {{reply}}
verdict:
  outcome: {ask: "What was the outcome of steering?", labels: [under, success, over]}
metrics:
  under: {when: {outcome: under}, needs_target: true}
  success: {when: {outcome: success}, needs_target: true}
  over: {when: {outcome: over}, needs_target: true}
sought: success
metadata: {version: 1}
