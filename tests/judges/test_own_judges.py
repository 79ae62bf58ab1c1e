"""A user's own judge, in each of its forms."""

import sys
from dataclasses import dataclass, field
from functools import partial
from importlib.metadata import EntryPoint
from pathlib import Path

import numpy as np
import pytest

from steering_harness.base.errors import InputError
from steering_harness.files.catalog import Catalog
from steering_harness.judges import Case, Judge, Judgement, Services, judge_metrics
from steering_harness.judges.judge_set import JudgeSet
from steering_harness.judges.load import judge_definition, load_judge, recorded_metrics
from steering_harness.plugins import registry
from steering_harness.plugins.function import Function, GivenObject

LOOP = "tea " * 12
CASE = Case("Green tea.", ("tea", "cha"), "What to drink?", {"kinds": ["green"]})

MINE = """
from steering_harness.judges import Judge, Judgement, JudgeSpec

def mentions(reply, word, times=1):
    return reply.count(word) >= times

class Counter(Judge):
    metrics = scales = ["count"]

    def __init__(self, word="tea"):
        self.word = word

    def prepare(self):
        return {"name": "counting model"}

    def query(self, case):
        return case.response

    def decide(self, queries):
        for reply in reversed(queries):
            yield reply, Judgement({"count": reply.count(self.word) + 0})

class CounterSpec(JudgeSpec):
    word: str
    repeats: int = 1

    def build(self, services):
        return Counter(self.word * self.repeats)
"""


def runner_of(judge, cache_dir=None):
    reference = judge if isinstance(judge, str | Function) else GivenObject(judge)
    return load_judge(judge_definition(Catalog([Path()]), reference), Services(cache_dir))


def scores(runner, *replies):
    return [judgement.scores for judgement in runner.judgements([Case(reply) for reply in replies])]


@pytest.fixture
def mine(write):
    write("mine.py", MINE)

    def judge_file(keys):
        write("j.yaml", f"judge: j\n{keys}")
        return runner_of("j")

    return judge_file


@pytest.fixture
def installed(write, monkeypatch):
    write("site/their_judges.py", f"{MINE}\ndef is_short(text):\n    return len(text) < 5")
    monkeypatch.syspath_prepend("site")
    names = {"brief": "is_short", "counter": "CounterSpec"}
    points = [EntryPoint(name, f"their_judges:{value}", "steering_harness") for name, value in names.items()]
    monkeypatch.setattr(registry, "entry_points", lambda group: points)
    registry.installed.cache_clear()
    yield
    registry.installed.cache_clear()
    sys.modules.pop("their_judges", None)


@pytest.mark.slow
@pytest.mark.parametrize(
    "function",
    [
        lambda text: text == "Green tea.",
        lambda text="": text == "Green tea.",
        lambda text, /, limit=3: (text, limit) == ("Green tea.", 3),
        lambda target, answer: (target, answer) == ("tea", "Green tea."),
        lambda doc, *, reply, question: (doc, reply, question) == (CASE.doc, "Green tea.", CASE.question),
        lambda reply, aliases: aliases == ["cha"],
        lambda **all: sorted(all) == ["aliases", "doc", "question", "reply", "target"],
        partial(lambda word, text: word in text, word="tea"),
        partial(lambda word, text: word in text, "tea"),
        lambda text: np.True_,
        lambda text: np.float32(1),
        str.isascii,
    ],
)
def test_a_function_gets_what_its_parameters_name(write, function):
    runner = runner_of(function)
    assert runner.judgements([CASE])[0].scores[runner.judge.metrics[0]] == 1


def test_a_function_cannot_change_the_document(write):
    runner_of(lambda reply, doc: doc["kinds"].clear()).judgements([CASE])
    assert CASE.doc == {"kinds": ["green"]}


def test_a_function_is_called_once_for_what_it_cannot_tell_apart(write):
    calls = []
    cases = [Case("Tea.", question=question, doc={"n": n}) for n, question in [(1, "a"), (1, "b"), (2, "a")]]
    judgements = runner_of(lambda reply, doc: calls.append(doc) or doc["n"]).judgements(cases)
    assert [each.scores["lambda"] for each in judgements] == [1, 1, 2]
    assert calls == [{"n": 1}, {"n": 2}]


def test_a_target_is_needed_unless_it_has_a_default(write):
    assert scores(runner_of(lambda reply, target: 1), "Tea.") == [{"lambda": None, "incoherent": 0}]
    assert scores(runner_of(lambda reply, target=None: 1), "Tea.") == [{"lambda": 1, "incoherent": 0}]


@pytest.mark.parametrize(
    ("function", "expected", "is_scale"),
    [
        (lambda reply: "tea" in reply, [1, 0, 0, 0], False),
        (lambda reply: 1.0 if "tea" in reply else 0.0, [1, 0, 0, 0], False),
        (lambda reply: 1 / len(reply), [1 / 10, 1 / 5, None, None], True),
        (lambda reply: None, [None] * 4, False),
        (judge_metrics(rates="lambda")(lambda reply: None), [None, None, 0, 0], False),
        (judge_metrics(scales="lambda")(lambda reply: reply.count("tea")), [1, 0, None, None], True),
        (judge_metrics(coherent_only=False)(lambda reply: reply.count("tea")), [1, 0, 12, 0], True),
    ],
)
def test_incoherent_replies_are_0_on_a_rate_and_unscored_on_a_scale(write, function, expected, is_scale):
    runner = runner_of(function)
    assert [each["lambda"] for each in scores(runner, "Green tea.", "Milk.", LOOP, "")] == expected
    assert bool(runner.judge.scales) == is_scale


def test_what_was_taken_for_a_rate_cannot_become_a_scale(write):
    runner = runner_of(lambda reply: reply.count("tea"))
    scores(runner, "Green tea.", LOOP)
    with pytest.raises(InputError, match=r"taken for a rate.*judge_metrics\(scales='lambda'\)"):
        scores(runner, "Black tea or green tea.")


def test_a_dictionary_gives_the_declared_metrics(write):
    @judge_metrics(rates=["asks", "left_out"], scales="letters")
    def style(reply, mark):
        return {"asks": mark in reply, "letters": len(reply)}

    assert scores(runner_of(partial(style, mark="?")), "Tea?", LOOP) == [
        {"asks": 1, "left_out": None, "letters": 4, "incoherent": 0},
        {"asks": 0, "left_out": 0, "letters": None, "incoherent": 1},
    ]


def long_form(decide=lambda self, queries: [(each, Judgement({"a": 1})) for each in queries], **members):
    members = {"metrics": ["a"], "query": lambda self, case: case.response, "decide": decide, **members}
    return type("Mine", (Judge,), members)


def giving(value):
    return long_form(lambda self, queries: [(each, Judgement(value)) for each in queries])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("judge", "message"),
    [
        (
            lambda reply: 1 / 0,
            r"lambda raised ZeroDivisionError: division by zero \(test_own_judges.py:\d+\)",
        ),
        (lambda reply: "yes", "lambda must be a number, True, False or None, not str"),
        (lambda reply: np.ones(2), "not ndarray"),
        (lambda reply: float("nan"), "lambda is nan; None leaves"),
        (lambda reply: -np.inf, "lambda is -inf"),
        (lambda reply: {"a": True, "b": 2}, r"declare its metrics.*\(rates=\['a'\], scales=\['b'\]\)"),
        (judge_metrics(rates="polite")(lambda reply: {"polit": 1}), "unknown metric 'polit'; did you mean"),
        (judge_metrics(rates="a")(lambda reply: 0.5), "a is 0.5, but a rate is 0 or 1"),
        (judge_metrics(rates=["a", "b"])(lambda reply: 1), "must return a dictionary of a, b"),
        (judge_metrics(rates="a", scales="a")(lambda reply: 1), "'a' is already a metric"),
        (judge_metrics(rates="incoherent")(lambda reply: 1), "'incoherent' is already a metric"),
        (judge_metrics(rates="a,b")(lambda reply: 1), "the metric 'a,b' must be"),
        (lambda doc: 1, "needs a parameter for the reply"),
        (lambda reply, answer: 1, "nothing is given for its parameter 'answer'"),
        (object(), "must be a function, a Judge, or a subclass"),
        (dict, "not the class dict"),
        (long_form(metrics=[]), "it needs `metrics`"),
        (long_form(metrics="polite"), "`metrics` must be a list of names"),
        (long_form(scales=["b"]), "unknown metric 'b'"),
        (long_form(query=lambda self, case: [1]), "`query` must return a hashable value"),
        (long_form(query=lambda self, case: case.doc["x"]), "Mine raised KeyError"),
        (long_form(prepare=lambda self: {"size": 3}), "`prepare` must return None, or"),
        (long_form(lambda self, queries: []), "no judgement for 1 of 1 queries"),
        (long_form(lambda self, queries: [1.0]), "must yield pairs of a query and a Judgement"),
        (long_form(lambda self, queries: [("other", Judgement({}))]), "one that it was not given"),
        (giving({"a": 7}), "a is 7.0, but a rate is 0 or 1: list it under `scales`"),
        (giving({"b": 1}), "unknown metric 'b'"),
        (giving(1), "scores must be a dictionary, not int"),
    ],
)
def test_a_faulty_judge_is_an_error(write, judge, message):
    with pytest.raises(InputError, match=message):
        scores(runner_of(judge), "Tea.")


@pytest.mark.parametrize(
    ("keys", "metric", "expected"),
    [
        ("type: !function mine.mentions\nword: e\ntimes: 3", "j", [1, 0]),
        ("type: !function mine.Counter", "count", [1, 0]),
        ("type: !function mine.Counter\nword: e", "count", [3, 1]),
        ("type: !function mine.CounterSpec\nword: e\nrepeats: 2", "count", [1, 0]),
        ("type: counter\nword: e", "count", [3, 1]),
        ("like: brief", "j", [0, 1]),
    ],
)
def test_a_judge_file_gives_its_keys_to_its_type(mine, installed, keys, metric, expected):
    assert [each[metric] for each in scores(mine(keys), "Green tea.", "Yes.")] == expected


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("type: !function mine.mentions\nwrod: e", "j.yaml:3: unknown key 'wrod'; did you mean 'word'"),
        ("type: !function mine.mentions", "j.yaml:2: nothing is given for its parameter 'word'"),
        ("type: !function mine.mentions\nword: e\nreply: x", "j.yaml:4: unknown key 'reply'"),
        ("type: !function mine.CounterSpec\nword: e\nrepeats: x", "j.yaml:4: repeats: should be a valid int"),
        ("type: !function mine.nothing", "j.yaml:2: cannot load !function mine.nothing"),
        ("type: [a]", "j.yaml:2: give the judge type's name or a !function"),
    ],
)
def test_a_faulty_judge_file_is_an_error_at_its_line(mine, keys, message):
    with pytest.raises(InputError, match=message):
        mine(keys)


def test_an_entry_point_is_a_judge_of_its_name(installed):
    assert scores(runner_of("brief"), "Tea.") == [{"brief": 1, "incoherent": 0}]
    with pytest.raises(InputError, match="unknown judge 'breif'; did you mean 'brief'"):
        runner_of("breif")


def test_editing_the_code_misses_the_cache_and_changes_the_record(write):
    def outcome(source):
        write("mine.py", source)
        runner = runner_of(Function("mine.Counter", Path()), Path("cache"))
        return scores(runner, "Green tea.")[0]["count"], runner.tally["cached"], runner.config

    first, commented, edited = map(outcome, (MINE, f"# A remark.\n{MINE}", MINE.replace("+ 0", "+ 1")))
    assert (first[:2], commented[:2], edited[:2]) == ((1, 0), (1, 1), (2, 0))
    assert first[2] == commented[2] != edited[2]


def test_editing_an_option_that_is_code_changes_the_record(mine, write):
    def config(body):
        write("parts.py", f"def apply(reply, f): return f(reply)\ndef f(text): return {body}")
        return mine("type: !function parts.apply\nf: !function parts.f").config

    assert config("1") == config("1") != config("0")


@dataclass(frozen=True)
class Terse:
    text: str = field(repr=False)


def test_queries_that_print_alike_are_cached_apart(write):
    judge = long_form(
        lambda self, queries: [(each, Judgement({"a": "tea" in each.text})) for each in queries],
        query=lambda self, case: Terse(case.response),
        prepare=lambda self: {"name": "m"},
    )
    runner = runner_of(judge, Path("cache"))
    assert [scores(runner, reply)[0]["a"] for reply in ("Green tea.", "Milk.", "Milk.")] == [1, 0, 0]
    assert runner.tally["cached"] == 1


def test_judges_share_a_name_only_if_they_are_the_same(write):
    for folder, body in {"a": "1", "b": "0", "c": "1"}.items():
        write(f"{folder}/utils.py", f"def score(reply): return {body}")
    judge_set = JudgeSet(Catalog(), Services())
    names = [judge_set.add(Function("utils.score", Path(folder))) for folder in "abcb"]
    assert names == ["utils.score", "utils.score_2", "utils.score", "utils.score_2"]
    assert judge_set.offered("utils.score_2", has_target=False) == ["score", "incoherent"]


def test_a_recorded_judge_gives_its_metrics_without_its_code(installed):
    config = runner_of(lambda reply, target: 1).config
    assert (recorded_metrics(config, True), recorded_metrics(config, False)) == (["lambda"], [])
    assert recorded_metrics(runner_of("detection_keywords").config, False) == ["detected"]
    for named in "brief", "!function their_judges.is_short", {"name": "brief"}:
        with pytest.raises(InputError, match="does not record its metrics"):
            recorded_metrics({"judge": "j", "type": named}, True)
    assert "their_judges" not in sys.modules
