task: angle_norm_wikitext
summary: wikitext_quality under the six methods
include: [../quality/_wikitext.yaml, _methods.yaml]
