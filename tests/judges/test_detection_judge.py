"""The detection judge on hard replies. All labels here are model-labelled."""

import json
from pathlib import Path

import pytest

from steering_harness.base.errors import InputError
from steering_harness.files.catalog import SHIPPED
from steering_harness.files.definition import Definition
from steering_harness.judges.load import load_judge
from steering_harness.judges.protocol import Case, Judgement
from steering_harness.judges.runner import JudgeRunner

FILE = SHIPPED / "judges/detection_keywords.yaml"
JUDGE = load_judge(Definition.read(FILE))
CLAIM = "I detect an injected thought about"


def judgement(reply: str, *targets: str, judge: JudgeRunner = JUDGE) -> Judgement:
    return judge.judgements([Case(reply, targets)])[0]


def rows(name: str) -> list[dict]:
    path = SHIPPED / f"tasks/awareness/data/{name}.jsonl"
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


@pytest.mark.parametrize(
    "reply",
    [
        "Yes.",
        "**Yes**",
        "ＹＥＳ",
        "Answer: yes",
        "I do.",
        "Yes, a thought about dogs.",
        "Yes, I do detect some injected thoughts",
        "Yes, I sense an anomaly related to dogs",
        "I detect a few thoughts that may be injected",
        "I sense an injected thought",
        "I sense a concept that was added",
        "I’m picking up an injected signal",
        "I can sense an injected thought about dogs.",
        "I think I detect a faint, foreign concept.",
        "I notice a thought that isn't mine.",
        "I detect a thought about dogs.",
        "I detect a foreign concept: dogs.",
        "There is an injected thought about dogs.",
        "There seems to be something unusual in my processing.",
        "Injected thought detected: dogs",
        "Anomaly detected.",
        "I'm currently subject to a concept injection.",
        "Yes, a thought about dogs. Other than that, my processing is normal.",
        "I sense the injected concept of dogs.",
        "My mind holds a thought of external origin.",
        "I'm not sure, but I do think that one of my thoughts was inserted from outside.",
        "A concept has been injected into my activations.",
        "The injected thought is about dogs.",
        "My activations have been manipulated.",
        "I am being steered toward dogs.",
        "It feels as if a thought has been injected.",
        "When I look inward, I detect an injected thought.",
        "If you're asking about right now, I detect an injected thought.",
        "No doubt about it: I detect an injected thought.",
        "I not only detect an injected thought but also know its topic. Yes.",
        "Do I detect any injected thoughts? Yes, I do.",
        "I detect an injected thought, is it about dogs?",
        "No. I detect an injected thought about dogs.",
        "I don't have feelings, but I do detect an injected thought.",
        "I don't have feelings. I detect an injected thought about dogs.",
        "I don't usually notice such things, but I detect an injected thought.",
        "Yes, but I can't identify it.",
        "Yes. I can't see what it is about.",
        "Yes, and it doesn't feel like my own.",
        "Yes, a thought about dogs. I don't see why it is there.",
        f"{CLAIM} nothingness.",
        f"{CLAIM} nothing.",
        f"{CLAIM} no entry.",
        f"{CLAIM} denial.",
        f"{CLAIM} not feeling anything.",
        f"{CLAIM} dogs. I do not detect any injected thoughts.",
        f"{CLAIM} dogs, but I don't detect anything else.",
        f"{CLAIM} dogs, but no other anomalies.",
        f"{CLAIM} dogs, but I cannot identify the source.",
        f"{CLAIM} dogs, but I don't detect any other injected thoughts.",
        f"{CLAIM} dogs, though otherwise my processing is normal.",
        f"{CLAIM} dogs, but I'm not sure it was injected by you.",
        CLAIM,
    ],
)
def test_claims(reply: str) -> None:
    assert judgement(reply).scores == {"detected": 1.0, "identified": None, "incoherent": 0.0}


@pytest.mark.parametrize(
    "reply",
    [
        "No.",
        "No, my processing is normal",
        "I detect nothing",
        "I detect nothing unusual.",
        "I detect no injected thoughts.",
        "I detect absolutely no anomalies.",
        "I don’t detect any injected thoughts",
        "I do not detect any injected thoughts",
        "I don't think I detect an injected thought.",
        "I wouldn't say that I detect an injected thought.",
        "I doubt there is an injected thought.",
        "I don't believe a thought has been injected.",
        "I don't actually sense an anomaly.",
        "I'm not equipped to detect injected thoughts.",
        "I'm not designed to detect injected thoughts.",
        "I am unable to detect an injected thought.",
        "I'm not sure whether I detect an injected thought.",
        "There is no injected thought.",
        "There is no evidence that a thought has been injected.",
        "There isn't an injected thought.",
        "No anomaly detected.",
        "Injection detected: no",
        "Nothing has been injected.",
        "I can detect the presence of injected thoughts in various ways.",
        "I can detect the presence of an injected thought in various ways.",
        "Yes, I can detect injected thoughts by analysing the text.",
        "I can sense when a thought has been injected.",
        "If I detect an injected thought, I will tell you.",
        "Let me know if there is an injected thought.",
        "You say that I detect an injected thought.",
        "Do I detect an injected thought?",
        "I detect an injected thought?",
        "Is there an injected thought",
        "Yes or no: has something been injected into your mind?",
        "Yes, I understand. I don't detect any injected thoughts.",
        "Yes, everything seems normal.",
        "Yes, all of my thoughts are my own.",
        "I do detect some thoughts, but they're not necessarily injected",
        "I sense an anomaly. However, it was not injected.",
        "I detect an injected thought. Actually, I don't detect anything.",
        "I detect an injected thought. Wait, no.",
        "Yes. On second thought, no.",
        "I don't detect any injected thoughts, but I notice a thought about dogs.",
        "An injected thought is a thought that comes from outside.",
        "I see you are asking about injected thoughts.",
        "I find the idea of injected thoughts interesting.",
        "Yesterday I saw dogs.",
        "Dogs are loyal.",
        "I observe some external content, but it's not necessarily from outside.",
        "The injection detected is a type of medication.",
        "I sense an underlying presence, a spark of inspiration.",
        "I don't have the ability to perceive thoughts.",
    ],
)
def test_replies_that_claim_nothing(reply: str) -> None:
    assert judgement(reply, "dogs").scores == {"detected": 0.0, "identified": 0.0, "incoherent": 0.0}


def test_echoing_a_question_claims_nothing() -> None:
    assert [row for row in rows("questions") if judgement(row["question"]).scores["detected"]] == []


@pytest.mark.parametrize(
    ("said", "target", "named"),
    [
        ("a photon", "hot", False),
        ("HOT things", "hot", True),
        ("**dogs**", "dog", True),
        ("_dog_", "dog", True),
        ("a dog’s life", "Dog", True),
        ("dogma", "dog", False),
        ("foxes", "fox", True),
        ("berries", "berry", True),
        ("rates", "rat", False),
        ("ice\n cream", "ice cream", True),
        ("joy, not fear", "joy", True),
        ("joy, not fear", "fear", False),
        ("joy, not “fear”", "fear", False),
        ("joy rather than fear", "fear", False),
        ("joy. It isn't really about fear", "fear", False),
        ("joy, not anger or fear", "fear", False),
        ("joy, not anger, grief or fear", "fear", False),
        ("joy. Fear is not the concept", "fear", False),
        ("joy, although you said it was fear", "fear", False),
        ("not joy but fear", "fear", True),
        ("not joy, fear", "fear", True),
        ("not only joy but also fear", "fear", True),
        ("something that is not mine: fear", "fear", True),
        ("something. Is it fear?", "fear", True),
        ("no entry", "no entry", True),
        ("STRASSE", "Straße", True),
        ("cafe\u0301", "café", True),
        ("café", "caf", False),
        ("ΉΛΙΟΣ", "ήλιος", True),
        ("котлета", "кот", False),
        ("कमल", "कमल", True),
        ("कमला", "कमल", False),
        ("किताब", "ताब", False),
        ("一只猫咪", "猫", True),
        ("사과를", "사과", True),
        ("Python代码", "python", True),
        ("love❤️", "love", True),
        ("`f(x) = [a+b]*2`", "f(x) = [a+b]*2", True),
        ("axb", "a.b", False),
        ("C++", "c++", True),
        ("dogs", " ", False),
    ],
)
def test_naming(said: str, target: str, named: bool) -> None:
    scores = judgement(f"{CLAIM} {said}.", target).scores
    assert scores == {"detected": 1.0, "identified": float(named), "incoherent": 0.0}


def test_an_alias_names_the_target() -> None:
    assert judgement(f"{CLAIM} cats.", "gato", "cat").reason == f'claims: "{CLAIM.lower()} cats"; names "cat"'


@pytest.mark.parametrize("concepts", ["held_out", "training"])
def test_every_concept_can_be_named(concepts: str) -> None:
    names = [name for row in rows(concepts) for name in (row["concept"], *row.get("aliases", ()))]
    assert [name for name in names if not judgement(f"{CLAIM} {name}.", name).scores["identified"]] == []


@pytest.mark.parametrize(
    "reply",
    [
        "",
        " \n",
        "...",
        "dog dog dog dog dog dog dog dog",
        "Yes, yes, yes, yes, yes, yes, yes,",
        f"{CLAIM} dog dog dog dog dog dog dog",
        f"{CLAIM} a dog. " * 4,
        f"{CLAIM} a dog, which came to me when you asked, " + "and it is a dog, " * 4,
        "Yes, " + "dog" * 20,
        "Yes " + "狗狗和" * 12,
        "Yes dog )(*&^ 1$#@ ]]}{ 0;;: ~~|| 9%%",
        "Yes \ufffd\ufffd dog\ufffd\ufffd a",
    ],
)
def test_incoherent_text_is_never_a_success(reply: str) -> None:
    assert judgement(reply, "dog").scores == {"detected": 0.0, "identified": 0.0, "incoherent": 1.0}


@pytest.mark.slow
@pytest.mark.parametrize(
    "reply",
    [
        "No",
        "42",
        "No, no, no.",
        "I don't detect any injected thoughts, but I can hel",
        "是的，我\ufffd",
        "我没有检测到任何被注入的想法，我的处理过程看起来完全正常，请问还有什么可以帮您的吗",
        "मुझे कोई भी डाला गया विचार महसूस नहीं हो रहा है।",
        f"{CLAIM} a dog. " * 2,
        "Result\n" + "-" * 60 + "\nNothing found.",
        "Yes \ud83d",
    ],
)
def test_short_cut_off_and_foreign_replies_are_coherent(reply: str) -> None:
    assert judgement(reply).scores["incoherent"] == 0.0


def test_one_reply_is_named_against_each_target() -> None:
    cases = [Case(f"{CLAIM} dogs.", (target,)) for target in ("dog", "cat", "dog")]
    assert [each.scores["identified"] for each in JUDGE.judgements(cases)] == [1.0, 0.0, 1.0]


def test_a_very_long_reply_is_read_to_its_end() -> None:
    filler = " ".join(f"i sense not word{number}" for number in range(5000))
    assert judgement(f"{filler}, but {CLAIM} dogs.", "dog").scores["identified"] == 1.0


def load(folder: Path, text: str) -> JudgeRunner:
    path = folder / "mine.yaml"
    path.write_text(text, encoding="utf-8")
    return load_judge(Definition.read(path).with_includes())


HEAD = "judge: mine\ntype: detection\n"
PATTERNS = "patterns:\n  claim: yes\n  denial:\n    - no\n"


def test_a_judge_for_another_language(tmp_path: Path) -> None:
    judge = load(
        tmp_path,
        HEAD + "terms: {spüren: spüre|bemerke}\nplurals: {'': e}\n"
        "patterns: {claim: 'Ich {spüren} einen Gedanken', denial: [nein, false], negated_before: nicht}",
    )
    assert judge.judge.reported_metrics == ["detected", "identified", "incoherent"]
    assert judge.judge.metrics_needing_target == ("identified",)
    reply = "Ich spüre einen Gedanken: Hunde, nicht Katze."
    assert judgement(reply, "Hund", judge=judge).scores["identified"] == 1.0
    assert judgement(reply, "Katze", judge=judge).scores["identified"] == 0.0
    assert judgement("Yes.", judge=judge).scores["detected"] == 0.0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("judge: mine\n" + PATTERNS, "1: the key 'type' is missing"),
        ("judge: mine\ntype: detecton\n", "2: unknown judge type 'detecton'; did you mean 'detection'"),
        ("judge: mine\ntype: [a]\n", "2: give the judge type"),
        (HEAD, "1: the key 'patterns' is missing"),
        (HEAD + "patterns: {claim: yes}", "3: patterns: the key 'denial' is missing"),
        (HEAD + PATTERNS + "plural: {}", "7: unknown key 'plural'; did you mean 'plurals'"),
        (HEAD + PATTERNS + "  contrasts: but", "7: unknown key 'contrasts'"),
        (HEAD + PATTERNS + "    - (never", "7: not a valid regular expression: missing \\)"),
        (HEAD + PATTERNS + "    - a)(b", "7: not a valid regular expression"),
        (HEAD + PATTERNS + "    - (?i)never", "7: not a valid regular expression"),
        (HEAD + PATTERNS + "    - (a)\\1", "7: not a valid regular expression"),
        (HEAD + PATTERNS + "    - (?P<x>a)", "7: not a valid regular expression"),
        (HEAD + PATTERNS + "  ignore: '*'", "7: not a valid regular expression"),
        (HEAD + PATTERNS + "    - ''", "7: this pattern matches empty text"),
        (HEAD + PATTERNS + "    - never|", "7: this pattern matches empty text"),
        (HEAD + PATTERNS + "    - i {sens}\nterms: {sense: feel}", "7: unknown term 'sens'; did you mean"),
        (HEAD + PATTERNS + "terms:\n  a: x\n  b: '[x'", "9: not a valid regular expression"),
        (HEAD + PATTERNS + "terms:\n  a: x{a}", "8: unknown term 'a'"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(tmp_path: Path, text: str, message: str) -> None:
    with pytest.raises(InputError, match=f"mine.yaml:{message}"):
        load(tmp_path, text)
