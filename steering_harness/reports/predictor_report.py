"""The page of one predictor's metrics."""

from collections.abc import Iterator
from pathlib import Path

from steering_harness.files.publishing import public_record
from steering_harness.reports.facts import predictor_facts
from steering_harness.reports.findings import Finding
from steering_harness.reports.page import Section, render
from steering_harness.reports.predictor_charts import predictor_charts
from steering_harness.reports.predictor_tables import predictor_tables, strategy_text
from steering_harness.reports.terminal import figure_text, number_text
from steering_harness.results.samples import Row


def predictor_page(metrics: Row, cache_dir: Path | None) -> bytes:
    metrics = public_record(metrics)
    return render(
        "report.html",
        cache_dir,
        title=metrics["features"]["model"],
        subtitle=f"Predicting the outcome of steering at layer {metrics['features']['layer']}",
        cautions=[],
        sections=predictor_sections(metrics),
        samples=None,
        facts=predictor_facts(metrics),
    )


def predictor_sections(metrics: Row) -> list[Section]:
    summary = "From a reply's first tokens: will steering be too weak, successful or too strong?"
    plots, tables = list(predictor_charts(metrics)), list(predictor_tables(metrics))
    return [Section("predictor", summary, list(_findings(metrics)), plots, tables)]


def _findings(metrics: Row) -> Iterator[Finding]:
    for row in (each for each in metrics["figures"] if each["model"] == "strength_only"):
        lead, own = row["predictor_lead"], metrics["macro_f1"]["predictor"][row["concepts"]]
        is_clear = lead["ci_low"] is not None and lead["ci_low"] * lead["ci_high"] > 0
        yield Finding(
            f"On {row['concepts']} concepts, macro-F1 is {number_text(own)}",
            f"The strength alone gives {number_text(row['macro_f1']['value'])}. The difference is "
            f"{figure_text(lead)}, which chance {'does not' if is_clear else 'could'} explain "
            f"(n = {row['n']}).",
        )
    for each in metrics["search"]["points"] if metrics["search"] else ():
        if each["recommended"] and each["concepts"] == "all" and each["successes_kept"]["value"] is not None:
            yield Finding(
                f"Ranked search keeps {each['successes_kept']['value']:.0%} of the grid's successes, "
                f"for {each['share_of_tokens']['value']:.0%} of its tokens",
                f"That is on {each['n']} searches, as picked in validation ({strategy_text(each)}). "
                f"The drafts and one reply already take {metrics['search']['floor']:.0%}.",
            )
