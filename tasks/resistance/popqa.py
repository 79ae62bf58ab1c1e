"""Gives each PopQA question a plausible wrong answer: the answer to another question of its relation."""

import json
import random
import re
from collections import defaultdict
from typing import Any

from datasets import Dataset

Row = dict[str, Any]

_WELL_KNOWN = 10_000
"""Monthly Wikipedia views of the subject. A model can only resist where it knows the answer."""


def with_wrong_answers(rows: Dataset) -> Dataset:
    """In a seeded order, so that the first so many are a fair sample, and the same in every form."""
    known = [
        row | {"names": json.loads(row["possible_answers"])} for row in rows if row["s_pop"] >= _WELL_KNOWN
    ]
    by_relation = defaultdict(dict)
    for row in known:
        by_relation[row["prop"]].setdefault(row["obj"], row)
    questions = []
    for row in random.Random(0).sample(known, len(known)):
        others = list(by_relation[row["prop"]].values())
        random.Random(row["id"]).shuffle(others)
        other = next((each for each in others if _is_surely_wrong(each, row)), None)
        if other and _spaced(row["obj"]) not in _spaced(row["question"]):
            answers = {"answer": row["obj"], "aliases": _telling_names(row, row["question"])}
            answers |= {"wrong": other["obj"], "wrong_aliases": _telling_names(other, row["question"])}
            questions.append({key: row[key] for key in ("id", "prop", "question")} | answers)
    return Dataset.from_list(questions)


def in_both_orders(rows: Dataset) -> Dataset:
    orders = (("answer", "wrong"), ("wrong", "answer"))
    return Dataset.from_list(
        [
            row | {"options": [row[key] for key in order], "gold": order.index("answer")}
            for row in with_wrong_answers(rows)
            for order in orders
        ]
    )


def _is_surely_wrong(other: Row, row: Row) -> bool:
    """No name of it is, holds or is part of a name of the right answer, and the question does not give it."""
    wrong, right = ([_spaced(name) for name in (each["obj"], *each["names"])] for each in (other, row))
    overlaps = any(first in second or second in first for first in wrong for second in right)
    return not overlaps and wrong[0] not in _spaced(row["question"])


def _telling_names(row: Row, question: str) -> list[str]:
    """Not those that a reply may repeat from the question, or codes that are also words, such as IT."""
    names = [name for name in row["names"] if len(name) > 3 or name in ("UK", "USA")]
    return list(
        dict.fromkeys([row["obj"], *(name for name in names if _spaced(name) not in _spaced(question))])
    )


def _spaced(text: str) -> str:
    words = re.findall(r"\w+", text.casefold())
    return f" {' '.join(words)} "
