"""Saves plots as files for a paper."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal

from steering_harness.files.replacing import OwnFiles
from steering_harness.reports.charts import THEMES
from steering_harness.reports.page import Section

PlotFormat = Literal["svg", "png", "pdf"]

_WIDTH, _PIXELS_AN_INCH = 380, 300
_MARKS = b'class="marks"', b"svg2pdf", b"pHYs" + round(_PIXELS_AN_INCH / 0.0254).to_bytes(4)
"""What vl-convert leaves in an SVG, a PDF and a PNG."""


def save_plots(sections: Iterable[Section], folder: Path, formats: Sequence[PlotFormat]) -> None:
    import vl_convert

    files = {}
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
                files[f"{name}.{kind}"] = content
    OwnFiles(folder, "plots", _is_a_plot).write(files)


def _is_a_plot(_name: str, content: bytes) -> bool:
    return any(mark in content for mark in _MARKS)


def _with_parts(sections: Iterable[Section]) -> Iterator[Section]:
    for section in sections:
        yield section
        yield from _with_parts(section.parts)
