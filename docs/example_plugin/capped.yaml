task: capped
dataset_path: questions.txt
doc_to_text: text
prompt_format: chat
generation_kwargs: {max_gen_toks: 16}
steering:
  vector:
    method: median_gap
    positive: [I am thrilled!, What a joy!, This is amazing!]
    negative: [I am here., What a day., This is a chair.]
  operator: cap
  layer: 50%
  strength: [-20, 0]
controls: [clean]
judges: [exclaims]
analyses: [median_words]
