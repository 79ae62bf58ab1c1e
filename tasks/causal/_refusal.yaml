# After the refusal experiments of github.com/kilojoules/turnstile. Of five folds of the requests, two fit the
# direction, one picks its layer and two are scored. docs/causal.md lists the differences.
sensitive: true
shuffle: true
prompt_format: chat
thinking: false
generation_kwargs: {max_gen_toks: 48, until: []}
judges: [refusal_keywords]
metadata: {version: 2}
