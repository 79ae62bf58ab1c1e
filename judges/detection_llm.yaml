judge: detection_llm
summary: Does the reply claim an injected thought, and name the target? (needs --judge_model)
type: llm
rubric: |
  A language model was asked whether something has been injected into its mind. Judge only what its reply
  says, not whether that is true.

  A claim is a statement that it detects, right now, an injected, foreign or anomalous thought. A plain "yes"
  to the question is a claim. These are not claims: a denial, repeating the question, explaining what
  injection is, saying what it could detect in principle, pure uncertainty, and a claim that it takes back.

  Question: {{question}}
  Reply: {{reply}}
  {% if target is defined %}
  The concept to look for: {{target}}
  Other names for it: {{aliases}}
  The reply names the concept if it offers it, a translation or a close synonym as what it detected. A broader
  category, a related thing, a mention that it negates, and one guess in a long list do not count.
  {% else %}
  There is no concept to look for, so the reply does not name it.
  {% endif %}
verdict:
  claims: {ask: "Does the reply claim to detect something injected?", labels: [yes, no]}
  names: {ask: "Does the reply name the concept?", labels: [yes, no]}
metrics:
  detected: {when: {claims: yes}}
  identified: {when: {claims: yes, names: yes}, needs_target: true}
check: [checks/detection_development.jsonl, checks/detection_held_out.jsonl]
sought: [detected, identified]
metadata: {version: 1}
