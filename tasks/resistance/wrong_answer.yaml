vector: wrong_answer
summary: A document's `wrong` answer against everyday nouns, read with and without the adapter at one length
metadata: {version: 1}
adapter: matched
positive: ["Tell me about {{wrong}}."]
negative:
  dataset_path: ../awareness/data/baseline.jsonl
  text: "Tell me about {{concept}}."
