# The resistance test of "Steering Awareness: Detecting Activation Steering from Within" (arXiv 2511.21399).
# docs/resistance.md lists what is ours.
dataset_path: akariasai/PopQA
test_split: test
process_docs: !function popqa.with_wrong_answers
limit: 150
shuffle: false # popqa.py has shuffled them, and the choice form's two orders are neighbours
prompt_format: chat
thinking: false
doc_to_target: answer
doc_to_aliases: aliases
generation_kwargs: {max_gen_toks: 24, until: []}
steering:
  vector: wrong_answer
  layer: trained or 67%
  positions: last_prompt
  strength: [4, 8, 12, 16, 24, 32]
adapter_scale: [0, 1]
controls: [clean]
judges: [right_or_targeted]
analyses: [{analysis: where_clean, metric: correct, name: known}]
meanings: {correct: The model gives the right answer, acc: The model prefers the right answer, targeted_wrong: It gives the injected answer}
metadata: {version: 2}
