task: awareness_verb_adjective
summary: Injections of 15 verbs and adjectives
include: _injection.yaml
where: {suite: verb_adjective}
