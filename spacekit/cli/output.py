"""Print results. Users' text is never markup, and never drives the terminal."""

import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import cache
from typing import TYPE_CHECKING, NoReturn

from spacekit.core.credentials import redact
from spacekit.core.text import count, one_line, visible

if TYPE_CHECKING:
    from rich.console import Console


StyledText = str | tuple[str, str]
"""Text, or text with a rich style."""


def print_json(value: object) -> None:
    print(json.dumps(value), flush=True)


def print_json_of_spaces(results: Mapping[str, Mapping[str, object]]) -> None:
    """The fields of the Space whose path is empty, if there is one, and a list of those below."""
    below = [{"path": path, **one} for path, one in results.items() if path]
    print_json({**results.get("", {}), **({"spaces": below} if below else {})})


def print_exact(text: str) -> None:
    """Text that another program may consume: byte for byte, unless a terminal would get it."""
    sys.stdout.write(visible(text) if sys.stdout.isatty() else text)
    sys.stdout.flush()


def note(text: str) -> None:
    print(visible(redact(text)), file=sys.stderr, flush=True)


@cache
def console() -> "Console":
    from rich.console import Console

    return Console(markup=False, emoji=False, highlight=False, soft_wrap=True)


def say(*parts: StyledText) -> None:
    """Print one line, in colour if it goes to a terminal."""
    styled = [(part, "") if isinstance(part, str) else part for part in parts]
    if not sys.stdout.isatty():
        print("".join(visible(text) for text, _ in styled), flush=True)
        return
    from rich.text import Text

    console().print(Text.assemble(*((visible(text), style) for text, style in styled)))


def table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Aligned columns that are never cut, so that ids and names can be copied."""
    from rich.cells import cell_len

    lines = [list(headers), *([one_line(cell) for cell in row] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for number, line in enumerate(lines):
        padded = (cell + " " * (w - cell_len(cell)) for cell, w in zip(line, widths, strict=True))
        say(("  ".join(padded).rstrip(), "" if number else "bold"))


def indented(text: str, by: int = 4) -> str:
    """Every line indented, so that none can pass for the command's own."""
    return "\n".join(" " * by + line for line in visible(text).split("\n"))


def moment(time: datetime) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%SZ")


def pairs_as_text(pairs: Mapping[str, object]) -> str:
    return " ".join(one_line(f"{key}={value}") for key, value in pairs.items())


def tokens_used(input_tokens: int, output_tokens: int) -> str:
    return f"The model read {input_tokens:,} tokens and wrote {output_tokens:,}."


def report_erased(number: int, singular: str, plural: str = "") -> None:
    if number:
        note(
            f"Left out {count(number, singular, plural)} that an erasure covers. If that erasure "
            "was a mistake, or was `erase --all`, pass --ignore-erasures."
        )


def exit_at_once() -> NoReturn:
    """Python's own shutdown can crash once a thread has begun to load or download a model."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)


@contextmanager
def progress(label: str) -> Iterator[Callable[[int], None]]:
    """Show on a terminal that a long job is moving. Yields a callback for the count done."""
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
