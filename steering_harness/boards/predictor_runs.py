"""A predictor's metrics as a board sees them: as figures of the task that it was trained on."""

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from typing import Any

from steering_harness.base.hashing import digest
from steering_harness.boards.runs import FROM_A_MIRROR, BoardRun, EvaluationProtocol, versioned
from steering_harness.reports.facts import judge_text, predictor_facts
from steering_harness.results.samples import Row


class PredictorRun(BoardRun):
    @property
    def model(self) -> Row:
        features = self._public["features"]
        name, revision, adapter = features["model"], features["revision"], features["adapter"]
        described = adapter and {"name": f"adapter {adapter[:8]}", "hash": adapter}
        return {"name": name, "revision": revision, "adapter": described, "dtype": None}

    @property
    def date(self) -> str:
        return str(self._record["date"])

    @property
    def seed(self) -> int:
        return int(self._record["seed"])

    @cached_property
    def facts(self) -> dict[str, str]:
        return predictor_facts(self._public) | {"Date": self.date}

    @cached_property
    def provenance(self) -> Row:
        keys = "format_version", "features", "settings", "seed", "sources"
        return {key: self._public[key] for key in keys}

    def has(self, subject: str) -> bool:
        return bool(subject == self._record["sources"][-1].get("task"))

    def _rows(self) -> Iterator[Row]:
        record = self._record
        about = {"task": record["sources"][-1].get("task"), "layer": record["features"]["layer"]}

        def figure(row: Row, metric: str, arm: str) -> Row:
            return {
                **about,
                **row[metric],
                "metric": metric,
                "arm": arm,
                "concepts": row["concepts"],
                "n": row["n"],
            }

        yield from (figure(row, "macro_f1", row["model"]) for row in record["figures"])
        for row in record["search"]["points"] if record["search"] else ():
            if row["recommended"] or row["strategy"] == "exhaustive":
                for metric in "success", "successes_kept", "share_of_tokens":
                    yield figure(row, metric, row["strategy"])

    def settings(self, subject: str) -> list[dict[str, Any]]:
        return []

    def protocol(self, subject: str, metrics: Collection[str], free: Sequence[str]) -> EvaluationProtocol:
        sources, last = self._record["sources"], self._record["sources"][-1]
        keys = "version", "documents", "limit", "judge", "steering", "strengths", "method"
        terms = {key: digest([source[key] for source in sources]) for key in keys}
        # The seed decides which prompts are tested on.
        terms |= {"seed": digest(self.seed), "tokens": digest(self._record["features"]["tokens"])}
        subset = [f"a limit of {last['limit']} documents"] if last["limit"] else []
        subset += [FROM_A_MIRROR] if last["mirror"] else []
        judge = judge_text(last["judge"]["name"], self._public["sources"][-1]["judge"])
        return EvaluationProtocol(
            terms, f"{versioned(subject, last['version'])}; judge {judge}", ", and ".join(subset)
        )
