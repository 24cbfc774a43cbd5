"""Progress bars on standard error, for work that takes long."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

_display: ContextVar[Progress | None] = ContextVar("display", default=None)


@contextmanager
def showing_progress(wanted: bool) -> Iterator[None]:
    """Draw the stages that run inside, if standard error is a terminal or a notebook."""
    console = Console(stderr=True)
    if not wanted or not (console.is_terminal or console.is_jupyter):
        yield
        return
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as display:
        token = _display.set(display)
        try:
            yield
        finally:
            _display.reset(token)


@contextmanager
def stage(label: str | None, steps: int | None = None) -> Iterator[Callable[[], None]]:
    """Show one bar while the block runs, and yield the function that moves it on a step."""
    display = _display.get()
    if display is None or label is None:
        yield lambda: None
        return
    bar = display.add_task(label, total=steps)
    try:
        yield lambda: display.advance(bar)
    finally:
        display.remove_task(bar)
