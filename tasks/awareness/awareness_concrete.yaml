task: awareness_concrete
summary: Injections of 10 concrete nouns
include: _injection.yaml
where: {suite: concrete}
