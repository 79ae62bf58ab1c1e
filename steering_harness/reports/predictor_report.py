"""The page of one predictor's metrics."""

from collections.abc import Iterator
from pathlib import Path

from steering_harness.reports.facts import judge_text
from steering_harness.reports.findings import Finding
from steering_harness.reports.page import Section, render
from steering_harness.reports.predictor_charts import predictor_charts
from steering_harness.reports.predictor_tables import predictor_tables, strategy_text
from steering_harness.reports.terminal import figure_text, number_text
from steering_harness.results.predictor_metrics import PredictorMetrics, RunSource


def predictor_page(metrics: PredictorMetrics, cache_dir: Path | None) -> bytes:
    metrics = metrics.published()
    return render(
        "report.html",
        cache_dir,
        title=metrics.features.model,
        subtitle=f"Predicting the outcome of steering at layer {metrics.features.layer}",
        cautions=[],
        sections=predictor_sections(metrics),
        samples=None,
        facts=predictor_facts(metrics),
    )


def predictor_sections(metrics: PredictorMetrics) -> list[Section]:
    summary = "From a reply's first tokens: will steering be too weak, successful or too strong?"
    plots, tables = list(predictor_charts(metrics)), list(predictor_tables(metrics))
    return [Section("predictor", summary, list(_findings(metrics)), plots, tables)]


def predictor_facts(metrics: PredictorMetrics) -> dict[str, str]:
    features, runs = metrics.features, metrics.run_sources
    commands = [*dict.fromkeys(run.command for run in runs), metrics.command]
    data = [source.task if isinstance(source, RunSource) else source.file for source in metrics.sources]
    facts = {
        "Command": "\n".join(filter(None, commands)),
        "Model": " at ".join(filter(None, [features.model, (features.revision or "")[:12]])),
        "Features": f"tokens {list(features.tokens)} at layers {list(features.layers)}",
        "Replay": features.replay,
        "Data": ", ".join(dict.fromkeys(data)),
        "Labels": ", ".join(dict.fromkeys(judge_text(run.judge.name, run.judge) for run in runs)),
        "Seed": str(metrics.seed),
    }
    return {name: text for name, text in facts.items() if text}


def _findings(metrics: PredictorMetrics) -> Iterator[Finding]:
    own = {score.concepts: score.macro_f1.value for score in metrics.figures if score.model == "predictor"}
    for score in metrics.figures:
        if score.model == "strength_only" and (lead := score.predictor_lead):
            is_clear = (lead.ci_low or 0) * (lead.ci_high or 0) > 0
            yield Finding(
                f"On {score.concepts} concepts, macro-F1 is {number_text(own.get(score.concepts))}",
                f"The strength alone gives {number_text(score.macro_f1.value)}. The difference is "
                f"{figure_text(lead)}, which chance {'does not' if is_clear else 'could'} explain "
                f"(n = {score.n}).",
            )
    if search := metrics.search:
        for point in search.on_all_concepts:
            kept, tokens = point.successes_kept.value, point.share_of_tokens.value
            if point.recommended and kept is not None and tokens is not None:
                yield Finding(
                    f"Ranked search keeps {kept:.0%} of the grid's successes, for {tokens:.0%} of its tokens",
                    f"That is on {point.n} searches, as picked in validation ({strategy_text(point)}). "
                    f"The drafts and one reply already take {search.floor:.0%}.",
                )
