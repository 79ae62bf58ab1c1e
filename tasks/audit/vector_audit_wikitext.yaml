task: vector_audit_wikitext
summary: wikitext_quality at the audit's strengths
include: [../quality/_wikitext.yaml, _steering.yaml]
