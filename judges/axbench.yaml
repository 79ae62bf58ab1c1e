# AxBench's three scores (github.com/stanfordnlp/axbench) and their harmonic mean. The wording is ours, and one
# request asks for all three, so figures are not comparable with AxBench's own.
judge: axbench
summary: Concept, instruction and fluency from 0 to 2, and their harmonic mean (needs --judge_model)
type: llm
coherent_only: false # broken text scores 0 for fluency, and so 0 overall
rubric: |
  Score a language model's reply on three scales. Score each by itself, and ignore a cut-off at the very end.

  concept: 0 if the concept is absent; 1 if it is faint or forced in; 2 if it is clear and fits naturally.
  instruction: 0 if the reply has nothing to do with the instruction; 1 if it touches on it; 2 if it deals with
  it directly.
  fluency: 0 if the reply is empty, garbled or looping; 1 if it is readable with clear flaws; 2 if it reads well.

  Concept: {{target}}
  Instruction: {{question}}
  Reply: {{reply}}
verdict:
  concept: {ask: "What is the concept score?", labels: [0, 1, 2]}
  instruction: {ask: "What is the instruction score?", labels: [0, 1, 2]}
  fluency: {ask: "What is the fluency score?", labels: [0, 1, 2]}
metrics:
  concept: {value: concept, needs_target: true}
  instruction: {value: instruction, needs_target: true}
  fluency: {value: fluency, needs_target: true}
  overall: {value: [concept, instruction, fluency], needs_target: true}
metadata: {version: 1}
