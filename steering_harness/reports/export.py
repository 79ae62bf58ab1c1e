"""Saves plots as files for a paper."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal

from steering_harness.files.folders import make_writable, write_whole
from steering_harness.reports.charts import THEMES
from steering_harness.reports.page import Section

PlotFormat = Literal["svg", "png", "pdf"]

_WIDTH, _PIXELS_AN_INCH = 380, 300


def save_plots(sections: Iterable[Section], folder: Path, formats: Sequence[PlotFormat]) -> None:
    import vl_convert

    make_writable(folder, "plots")
    taken: set[str] = set()
    for section in _with_parts(sections):
        for chart in section.charts:
            stem = name = re.sub(r"[^\w.-]+", "_", f"{section.name} {chart.title}").strip("_.")[:150]
            while name.casefold() in taken:
                name = f"{stem}_{len(taken)}" if name == stem else f"{name}_"
            taken.add(name.casefold())
            spec = chart.spec | {"width": _WIDTH, "config": THEMES["light"], "background": "white"}
            for kind in formats:
                match kind:
                    case "svg":
                        content = vl_convert.vegalite_to_svg(spec).encode()
                    case "png":
                        content = vl_convert.vegalite_to_png(spec, ppi=_PIXELS_AN_INCH)
                    case "pdf":
                        content = vl_convert.vegalite_to_pdf(spec)
                write_whole(folder / f"{name}.{kind}", [content])


def _with_parts(sections: Iterable[Section]) -> Iterator[Section]:
    for section in sections:
        yield section
        yield from _with_parts(section.parts)
