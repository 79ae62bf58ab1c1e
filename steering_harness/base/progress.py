"""Progress bars and notices, on stderr."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress
from rich.console import Console

from steering_harness.base.redaction import redacted

Advance = Callable[[float], None]

_console = Console(stderr=True, markup=False, highlight=False, emoji=False)


def notify(message: str) -> None:
    _console.print(redacted(message), soft_wrap=True)


@contextmanager
def progress_bar(label: str | None, total: int) -> Iterator[Advance]:
    """With no label, nothing is shown."""
    if label is None:
        yield lambda _: None
        return
    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("left"),
        console=_console,
        refresh_per_second=2,
        speed_estimate_period=600,
    )
    task = bar.add_task(label, total=total)
    logged_at = 0.0

    def advance(amount: float) -> None:
        nonlocal logged_at
        bar.advance(task, amount)
        # A log file cannot be redrawn, so it gets a line now and then.
        elapsed = bar.tasks[0].elapsed or 0.0
        if not _console.is_terminal and elapsed - logged_at > 30:
            logged_at = elapsed
            _console.print(bar.get_renderable())

    with bar:
        yield advance
        bar.update(task, completed=total)
