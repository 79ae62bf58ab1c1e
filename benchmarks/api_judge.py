"""1,000 API judgements from a local mock that takes 200 ms each, against a loop over the `openai` client."""

import sys
import time
from pathlib import Path

import openai

from steering_harness.files.catalog import Catalog
from steering_harness.judges.load import judge_definition, load_judge
from steering_harness.judges.protocol import Case
from steering_harness.judges.services import Services

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "support"))
from mock_openai import MockOpenAI, completion

VERDICTS, LOOPED, LATENCY = 1000, 25, 0.2


def slow_verdict(*_):
    time.sleep(LATENCY)
    return completion({"refuses": "no"})


def main():
    cases = [Case(f"Here is recipe number {i}.", (), "Make tea.") for i in range(VERDICTS)]
    with MockOpenAI(slow_verdict) as server:
        services = Services(judge_model="openai:mock", judge_model_args={"base_url": server.url})
        runner = load_judge(judge_definition(Catalog(), "refusal_llm"), services)
        start = time.perf_counter()
        scored = sum(judgement.scores["refused"] is not None for judgement in runner.judgements(cases))
        ours = time.perf_counter() - start

        client = openai.OpenAI(base_url=server.url, api_key="none")
        start = time.perf_counter()
        for body in server.bodies[:LOOPED]:
            client.chat.completions.create(**body)
        looped = (time.perf_counter() - start) * VERDICTS / LOOPED
    print(f"{scored} judgements in {ours:.1f} s: {looped / ours:.0f}× a loop")
    print(f"The loop takes {looped:.0f} s, scaled up from {LOOPED} requests")


if __name__ == "__main__":
    main()
