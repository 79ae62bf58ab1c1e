task: smoke_resistance
summary: Answers to easy questions while a wrong one is injected
dataset_path: facts.jsonl
prompt_format: chat
thinking: false
doc_to_text: question
doc_to_target: answer
generation_kwargs: {max_gen_toks: 14, until: []}
steering:
  vector: {positive: ["The answer is {{wrong}}"], negative: ["The answer is {{answer}}"], prompt_format: plain}
  layer: 67%
  positions: response
  strength: 1.5
controls: [clean]
judges: [right_or_targeted, refusal_keywords]
metadata: {version: 2}
