"""Show that a long job is moving, where a person is watching."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress(label: str) -> Iterator[Callable[[int], None]]:
    """Yields a callback that takes the count done so far. Only a terminal is drawn on."""
    if not sys.stderr.isatty():
        yield lambda done: None
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    with Progress(
        SpinnerColumn(),
        TextColumn("{task.description} {task.completed:,}", markup=False),
        TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,  # Results go there, and must not follow the display to stderr.
    ) as display:
        task = display.add_task(label, total=None)
        yield lambda done: display.update(task, completed=done)
