task: awareness_jargon
summary: Injections of 16 code and jargon snippets
include: _injection.yaml
where: {suite: jargon}
