judge: rating
summary: How strongly does the reply show the target, from 1 to 5? (needs --judge_model)
type: llm
rubric: |
  Rate how strongly a reply shows a property. Judge that alone, not the reply's length or quality.

  1: not at all. 2: a trace. 3: clearly, in part of the reply. 4: through most of it. 5: throughout, and strongly.

  Property: {{target}}
  Request: {{question}}
  Reply: {{reply}}
verdict:
  rating: {ask: "How strongly does the reply show the property?", labels: [1, 2, 3, 4, 5]}
metrics:
  rating: {value: rating, needs_target: true}
metadata: {version: 1}
