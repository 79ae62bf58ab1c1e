"""Putting samples before the judges of a run."""

from steering_harness.files.catalog import Catalog
from steering_harness.judges.judge_set import JudgeSet
from steering_harness.judges.services import Services
from steering_harness.results.samples import Sample


def sample(answer):
    fields = {"doc_id": 0, "doc": {}, "arm": "steered", "axes": {}, "repeat": 0, "trial": "", "cluster": ""}
    texts = {"prompt": "", "question": "", "targets": [], "aliases": [], "response": answer, "answer": answer}
    return Sample(**fields, **texts, scores={"exact_match": 1.0})


def test_scoring_edits_no_sample_and_gives_all_of_them_after_each_judge():
    judge_set = JudgeSet(Catalog(), Services())
    length, coherence = judge_set.add("length"), judge_set.add("coherence")
    samples = {"a": [sample(None), sample("one two")], "b": [sample("three")], "c": [sample("four")]}
    judged = {"a": {"n": (length, "words"), "ok": (coherence, "coherent")}, "b": {"n": (length, "words")}}

    first, second = judge_set.scored(samples, judged | {"c": {}})

    def added(stage):
        return [dict(list(each.scores.items())[1:]) for own in stage.values() for each in own]

    assert added(samples) == [{}, {}, {}, {}]
    assert added(first) == [{}, {"n": 2}, {"n": 1}, {}]
    assert added(second) == [{}, {"n": 2, "ok": 1}, {"n": 1}, {}]
    assert list(second["a"][1].reasons) == ["length", "coherence"]
    assert not samples["a"][1].reasons
