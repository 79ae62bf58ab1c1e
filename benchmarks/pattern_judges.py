"""Replies a second through each pattern and model-free judge, on one core.

The replies come from the check sets. A number in every sentence makes each one distinct.
"""

import argparse
import json
import re
import time
from itertools import cycle, islice

from steering_harness.files.catalog import SHIPPED, Catalog
from steering_harness.judges.load import judge_definition, load_judge
from steering_harness.judges.protocol import Case

JUDGES = {
    "detection_keywords": "detection",
    "refusal_keywords": "refusal",
    "answer_match": "refusal",
    "upper_case": "refusal",
    "lists": "refusal",
    "emoji": "refusal",
    "coherence": "refusal",
    "length": "refusal",
    "language": "refusal",
}
"""Each judge, and the check set that its replies come from."""
LONG_REPLY_WORDS = 38
"""Replies with this many words ran to about 60 tokens."""
SENTENCE_END = re.compile(r"[.!?](?=\s)|[.!?]?\Z")


def replies(check_set):
    lines = (
        (SHIPPED / f"judges/checks/{check_set}_development.jsonl").read_text(encoding="utf-8").splitlines()
    )
    texts = [json.loads(line)["reply"] for line in lines]
    return {
        "one sentence": [text[: SENTENCE_END.search(text).end()] for text in texts],
        "60 tokens": [text for text in texts if len(text.split()) >= LONG_REPLY_WORDS],
    }


def distinct_cases(texts, count):
    return [
        Case(re.sub(r"(?<=\w)(?=[.!?](\s|\Z)|\Z)", f" {number}", text), ("French",))
        for number, text in enumerate(islice(cycle(texts), count))
    ]


def rate(runner, cases):
    start = time.perf_counter()
    runner.judgements(cases)
    return len({case.response for case in cases}) / (time.perf_counter() - start)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("judges", nargs="*", default=list(JUDGES))
    parser.add_argument("--replies", type=int, default=10_000)
    parser.add_argument("--repeats", type=int, default=3, help="the fastest is reported")
    options = parser.parse_args()

    catalog = Catalog()
    print("| Judge | One sentence | 60 tokens |\n|---|---|---|")
    for name in options.judges:
        runner = load_judge(judge_definition(catalog, name))
        rates = []
        for texts in replies(JUDGES[name]).values():
            cases = distinct_cases(texts, options.replies)
            runner.judgements(cases[:100])  # Compiles the patterns.
            rates.append(max(rate(runner, cases) for _ in range(options.repeats)))
        print(f"| `{name}` | " + " | ".join(f"{round(each, -2):,.0f}" for each in rates) + " |", flush=True)


if __name__ == "__main__":
    main()
