"""The prefilter only saves time: whatever `re` would match, it lets through."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from steering_harness.files.catalog import SHIPPED
from steering_harness.judges.prefilter import RegexPrefilter
from steering_harness.judges.protocol import Case

ATOMS = [
    "a",
    "b",
    " ",
    r"\w",
    r"\b",
    r"\s",
    "[ab(]",
    "[^)a]",
    r"\(",
    r"\+",
    r"\}",
    "a}",
    "^",
    "$",
    r"\Z",
    "é",
]
REPEATS = ["", "", "?", "*", "+", "++", "*+", "?+", "+?", "{2}", "{1,2}+", "{,2}"]
GROUPS = ["(?:", "(?=", "(?!", "(?<=", "(?<!", "(?>"]

expressions = st.recursive(
    st.builds(str.__add__, st.sampled_from(ATOMS), st.sampled_from(REPEATS)),
    lambda inner: (
        st.builds("{}{}{}".format, inner, st.sampled_from(["", "", "|"]), inner)
        | st.builds("{}{}){}".format, st.sampled_from(GROUPS), inner, st.sampled_from(REPEATS))
    ),
    max_leaves=5,
)


@pytest.mark.slow
@settings(max_examples=400, derandomize=True, deadline=None)
@given(expressions, st.lists(st.text("ab (+}é\n", max_size=6), min_size=20))
def test_no_match_is_lost(source, texts):
    try:
        expression = re.compile(source)
    except re.error:
        return
    prefilter = RegexPrefilter(dict, {"role": expression})
    for text in texts:
        assert prefilter.for_text(text)["role"].findall(text) == expression.findall(text)


def test_an_expression_that_cannot_match_is_not_run():
    expression = re.compile(r"(?<!no )ye++s(?! (or|and)\b)")
    prefilter = RegexPrefilter(dict, {"role": expression})
    assert prefilter.for_text("no yes")["role"] is expression
    assert prefilter.for_text("maybe")["role"] is not expression


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["detection", "refusal"])
def test_shipped_judges_give_the_same_judgements_without_it(kind, judge_named, monkeypatch):
    lines = (SHIPPED / f"judges/checks/{kind}_development.jsonl").read_bytes().splitlines()
    cases = [Case(json.loads(line)["reply"]) for line in lines]
    prefiltered = judge_named(f"{kind}_keywords").judgements(cases)
    monkeypatch.setattr(RegexPrefilter, "_for_text", lambda self, _: self.all)
    assert judge_named(f"{kind}_keywords").judgements(cases) == prefiltered
