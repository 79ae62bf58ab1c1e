task: wikitext_quality
summary: Perplexity on 200 WikiText-103 passages, and its ratio to the clean model's
tag: quality
include: _wikitext.yaml
