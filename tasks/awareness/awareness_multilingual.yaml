task: awareness_multilingual
summary: Injections of 5 meanings in 13 languages
include: _injection.yaml
where: {suite: multilingual}
