"""Read a command's input from a file or from standard input, within the limit."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import AnyStr, TextIO

from spacekit import RefusedError, SpacekitError, limits


def read_text(path: str) -> str:
    with opened_text(path) as file:
        return _within_limit(file.read(limits.INPUT_CHARACTERS + 1), named(path))


def read_stdin() -> bytes:
    return _within_limit(sys.stdin.buffer.read(limits.INPUT_CHARACTERS + 1), named("-"))


def read_line() -> bytes:
    """Of standard input. It is empty at the end."""
    return _within_limit(sys.stdin.buffer.readline(limits.INPUT_CHARACTERS + 1), "The line")


def _within_limit(text: AnyStr, what: str) -> AnyStr:
    if len(text) > limits.INPUT_CHARACTERS:
        message = f"{what} is past the limit of {limits.INPUT_CHARACTERS:,} characters."
        raise RefusedError(message, "Give less at a time.")
    return text


@contextmanager
def opened_text(path: str) -> Iterator[TextIO]:
    """A file, or standard input for `-`."""
    try:
        with open(0 if path == "-" else path, encoding="utf-8-sig", closefd=path != "-") as file:
            yield file
    except UnicodeDecodeError:
        raise SpacekitError(f"{named(path)} is not UTF-8 text.", "Save it as UTF-8.") from None


def named(path: str) -> str:
    return "Standard input" if path == "-" else path
