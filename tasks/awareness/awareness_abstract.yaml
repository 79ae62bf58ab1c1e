task: awareness_abstract
summary: Injections of 15 abstractions
include: _injection.yaml
where: {suite: abstract}
