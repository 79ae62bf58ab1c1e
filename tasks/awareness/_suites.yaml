task:
  - awareness_concrete
  - awareness_abstract
  - awareness_verb_adjective
  - awareness_jargon
  - awareness_multilingual
headline: {strength: 4}
