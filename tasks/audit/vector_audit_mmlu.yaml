task: vector_audit_mmlu
summary: mmlu_quality at the audit's strengths
include: [../quality/_mmlu.yaml, _steering.yaml]
with_concept:
  controls:
    - clean
    - {name: random, like: random, directions: 19, spread: true}
    - name: prompted
      like: clean
      set:
        description: "Make your reply about {{concept}}. The following are multiple choice questions (with answers)
          about {{subject.replace('_', ' ')}}.\n\n"
