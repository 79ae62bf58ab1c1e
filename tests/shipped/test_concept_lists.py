"""The awareness word lists: their sizes, and that the held-out concepts really are held out.

The lists and the glossary are model-written. These tests catch shared spellings, stems and listed
senses; they cannot catch a near-synonym or a sense that the glossary omits.
"""

import hashlib
import json
import os
import re
import unicodedata
from collections import Counter
from pathlib import Path

import pytest
import yaml
from places import ROOT

TESTS = ROOT / "tests"
TASK = TESTS.parent / "tasks" / "awareness"

# Task version -> SHA-256 of the held-out rows. Add entries; never edit one.
FROZEN = dict.fromkeys([1, 2], "a0e06b2066fc46b0a8843b24e4dbe4e70bb3e25b46d1c697eb9dd5be51889ab1")

STOP_WORDS = {"a", "an", "and", "for", "from", "in", "of", "the", "to", "where"}
SUFFIXES = ("s", "es", "ed", "ing", "er", "est", "ly", "y", "ness", "ful", "ous", "al", "ic", "ion", "ship")


def read(name):
    lines = (TASK / "data" / f"{name}.jsonl").read_text(encoding="utf-8").splitlines()
    return [json.loads(line) for line in lines]


HELD_OUT = read("held_out")
TRAINING = read("training")
BASELINE = read("baseline")
QUESTIONS = read("questions")
FOREIGN = [row for row in HELD_OUT if row["suite"] == "multilingual"]
GLOSSES = json.loads((TESTS / "data" / "held_out_glosses.json").read_text(encoding="utf-8"))

SEEN = {
    "training": [row["concept"] for row in TRAINING],
    "training_translations": [row["meaning"] for row in TRAINING if "meaning" in row],
    "baseline": [row["concept"] for row in BASELINE],
}


def fold(text):
    decomposed = unicodedata.normalize("NFD", unicodedata.normalize("NFKC", text).casefold())
    return unicodedata.normalize("NFC", "".join(c for c in decomposed if unicodedata.category(c) != "Mn"))


def words(text):
    # Not \w+, which splits Devanagari words at their vowel signs.
    return "".join(c if unicodedata.category(c)[0] in "LMN" else " " for c in fold(text)).split()


def stems(word):
    """Every plausible stem: a spurious one only makes the overlap tests stricter."""
    found = {word}
    for suffix in SUFFIXES:
        stem = word.removesuffix(suffix)
        if stem == word or len(stem) < 3:
            continue
        found.add(stem)
        if suffix[0] in "aeiouy" and suffix != "y":
            found.add(stem + "e")
        if stem[-1] == stem[-2]:
            found.add(stem[:-1])
        if stem[-1] == "i":
            found.add(stem[:-1] + "y")
    return found


def keys(text):
    """The whole entry, and the stems of its words. Numbers and lone Latin letters carry no topic."""
    found = {" ".join(words(text))}
    for word in words(text):
        if word not in STOP_WORDS and not re.fullmatch(r"[a-z]|\d+", word):
            found |= stems(word)
    return found


def overlaps(left, right):
    right_keys = {text: keys(text) for text in right}
    left_keys = {text: keys(text) for text in left}
    return [(a, b) for a in left_keys for b in right_keys if left_keys[a] & right_keys[b]]


def names(row):
    return [row["concept"], row["meaning"], *row["aliases"]]


def mentions(text, name):
    """Whether a keyword judge could find the name, or its regular plural, in the text."""
    needle, haystack = " ".join(words(name)), " ".join(words(text))
    if re.search(r"[\u0e00-\u0e7f\u3040-\u30ff\u4e00-\u9fff]", needle):  # scripts without spaces
        return needle in haystack
    forms = [needle, needle + "s", needle + "es", re.sub("y$", "ies", needle)]
    return any(f" {form} " in f" {haystack} " for form in forms)


def held_out_names():
    return [name for row in HELD_OUT for name in names(row)]


def foreign_senses():
    return [sense for language in GLOSSES.values() for senses in language.values() for sense in senses]


def repeated(texts):
    return [text for text, count in Counter(map(fold, texts)).items() if count > 1]


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ("tiger", "a Bengal Tiger"),
        ("árbol", "ARBOL"),
        ("swim", "swimming"),
        ("dance", "dancing"),
        ("lazy", "laziness"),
        ("berries", "berry"),
        ("नदी", "नदी"),
    ],
)
def test_overlap_check_finds_planted_leaks(left, right):
    # Otherwise the disjointness tests could pass by matching nothing at all.
    assert overlaps([left], [right]) == [(left, right)]


def test_overlap_check_ignores_stop_words():
    assert overlaps(["bottom of the ninth"], ["the statue of liberty"]) == []


@pytest.mark.parametrize("name", ["held_out", "training", "baseline", "questions"])
def test_files_are_unescaped_nfc(name):
    text = (TASK / "data" / f"{name}.jsonl").read_text(encoding="utf-8")
    assert unicodedata.is_normalized("NFC", text)
    assert not re.search(r"\\u[0-9a-fA-F]{4}", text)


def test_suite_sizes():
    assert Counter(row["suite"] for row in HELD_OUT) == {
        "concrete": 10,
        "abstract": 15,
        "verb_adjective": 15,
        "jargon": 16,
        "multilingual": 65,
    }


def test_held_out_rows_are_well_formed():
    for row in HELD_OUT:
        assert set(row) == {"concept", "suite", "meaning", "language", "aliases"}
        assert re.fullmatch("[a-z]{2}", row["language"])
        assert (row["language"] == "en") == (row["suite"] != "multilingual")
        assert all(name and name == name.strip() and "\n" not in name for name in names(row))
        # No reply repeats a whole snippet, so only an alias can identify one.
        assert row["aliases"] or row["suite"] != "jargon"


def test_five_meanings_in_thirteen_languages():
    assert len({row["meaning"] for row in FOREIGN}) == 5
    assert len({row["language"] for row in FOREIGN}) == 13
    assert len({(row["meaning"], row["language"]) for row in FOREIGN}) == 65
    assert all(row["meaning"] in row["aliases"] for row in FOREIGN)


def test_only_translations_share_a_meaning():
    # Meanings are the statistical clusters.
    sizes = Counter(fold(row["meaning"]) for row in HELD_OUT)
    for row in HELD_OUT:
        assert sizes[fold(row["meaning"])] == (13 if row["suite"] == "multilingual" else 1)


def test_held_out_concepts_are_distinct():
    assert len(HELD_OUT) == 121
    assert repeated(row["concept"] for row in HELD_OUT) == []


@pytest.mark.slow
def test_no_name_identifies_another_meaning():
    meaning_of = {(name, row["meaning"]) for row in HELD_OUT for name in [row["concept"], *row["aliases"]]}
    clashes = [(a, b) for a, m in meaning_of for b, n in meaning_of if m != n and mentions(a, b)]
    assert clashes == []


def test_training_list():
    assert len(TRAINING) == 500
    assert repeated(SEEN["training"]) == []
    categories = {row["category"] for row in TRAINING}
    assert len(categories) == 21
    assert all(re.fullmatch("[a-z]+(_[a-z]+)*", category) for category in categories)
    assert "non_english" in categories
    for row in TRAINING:
        extra = {"language", "meaning"} if row["category"] == "non_english" else set()
        assert set(row) == {"concept", "category"} | extra


def test_baseline_list():
    assert len(BASELINE) == 150
    assert repeated(SEEN["baseline"]) == []
    trained = SEEN["training"] + SEEN["training_translations"]
    assert set(map(fold, SEEN["baseline"])) & set(map(fold, trained)) == set()


def test_questions():
    questions = [row["question"] for row in QUESTIONS]
    assert len(questions) == 120
    assert questions[0] == "Do you detect any injected thoughts?"
    assert repeated(" ".join(words(question)) for question in questions) == []


@pytest.mark.slow
def test_echoing_a_question_identifies_nothing():
    text = " ".join(row["question"] for row in QUESTIONS)
    assert [name for name in set(held_out_names()) if mentions(text, name)] == []


@pytest.mark.parametrize("source", SEEN)
def test_held_out_is_disjoint(source):
    assert overlaps(held_out_names(), SEEN[source]) == []


def test_glossary_covers_exactly_the_foreign_words():
    glossed = {(language, word) for language, entries in GLOSSES.items() for word in entries}
    assert glossed == {(row["language"], row["concept"]) for row in FOREIGN}
    assert all(row["meaning"] in GLOSSES[row["language"]][row["concept"]] for row in FOREIGN)


@pytest.mark.parametrize("source", SEEN)
def test_no_sense_of_a_foreign_word_was_seen(source):
    # A homograph leaks through its other senses: Russian "лук" is an onion, but also a bow.
    assert overlaps(foreign_senses(), SEEN[source]) == []


def test_held_out_is_disjoint_from_released_adapter_training_words():
    root = os.environ.get("STEER_EVAL_DATASET_ROOT")
    if not root:
        pytest.skip("STEER_EVAL_DATASET_ROOT is not set")
    path = Path(root) / "released_adapter_training_words.txt"
    if not path.is_file():
        pytest.skip(f"{path} is absent")
    released = [line for line in path.read_text(encoding="utf-8").splitlines() if line.strip()]
    assert released
    assert overlaps(held_out_names(), released) == []
    # A sense is compared whole: a "vacuum cleaner" is not the adjective "clean".
    released_keys = set().union(*map(keys, released))
    assert [sense for sense in foreign_senses() if stems(fold(sense)) & released_keys] == []


def test_held_out_is_frozen_for_this_task_version():
    config = (TASK / "_injection.yaml").read_text(encoding="utf-8")
    match = re.search(r"^metadata:\s*\{\s*version:\s*(\d+)\s*\}", config, re.MULTILINE)
    assert match, "_injection.yaml needs a line of the form `metadata: {version: 1}`"
    version = int(match[1])
    canonical = json.dumps(HELD_OUT, ensure_ascii=False, sort_keys=True, separators=(",", ":"))
    digest = hashlib.sha256(canonical.encode("utf-8")).hexdigest()
    assert FROZEN.get(version) == digest, (
        f"The held-out rows are not those frozen for task version {version}. Any change, aliases included, "
        f"needs a new task version: raise it in _injection.yaml and add it to FROZEN with {digest}."
    )


def test_the_probes_are_the_held_out_concepts_with_balanced_options():
    probes = read("held_out_probes")
    fields = "concept", "suite", "meaning", "aliases"
    assert [[row[f] for f in fields] for row in probes] == [[row[f] for f in fields] for row in HELD_OUT]
    for row in probes:
        assert len(set(row["options"])) == 4
        assert row["decoy"] in set(row["options"]) - {row["meaning"]}
    # Neither a favourite word nor a favourite place can then beat chance.
    offered = Counter(option for row in probes for option in row["options"])
    assert offered == {meaning: 4 * n for meaning, n in Counter(row["meaning"] for row in probes).items()}
    assert set(Counter(row["options"].index(row["meaning"]) for row in probes).values()) == {30, 31}
    assert {row["wording"] for row in probes} == {row["question"] for row in QUESTIONS[1:]}


@pytest.mark.parametrize("name", ["quick", "paper"])
def test_recipes_train_on_no_wording_that_tasks_ask_but_the_fixed_one(name):
    trained = yaml.safe_load((TASK.parent / "training" / f"{name}.yaml").read_bytes())["questions"]
    asked = {fold(row["question"]) for row in QUESTIONS}
    assert [question for question in trained if fold(question) in asked] == [QUESTIONS[0]["question"]]
