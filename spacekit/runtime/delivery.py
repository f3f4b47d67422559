"""What a caller asks of a prompt, beyond what the agent's file says."""

import os
import posixpath
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Literal, NamedTuple

from spacekit import limits
from spacekit.definitions.sources.folder import project_of
from spacekit.definitions.sources.source import Source
from spacekit.errors import RefusedError
from spacekit.runtime.input_checks import checked_items

HookMoment = Literal["start", "prompt", "subagent"]
Paths = Iterable[str | os.PathLike[str]] | str | os.PathLike[str] | None


class Cap(NamedTuple):
    most: int
    size: Callable[[str], int] = len
    """The sizes of two texts must add up to that of the two together."""


class Delivery(NamedTuple):
    paths: tuple[str, ...] = ()
    """The files that the run is about, from the project's top."""
    cap: Cap | None = None
    synced: bool = False
    """Whether the model has the instructions and whole seeds already, from a client's files."""
    hook: HookMoment | None = None
    """When a client's hook asks: at its session's start, for a user's prompt, or for a subagent."""


def checked_cap(max_characters: int | None) -> Cap | None:
    if max_characters is not None and (type(max_characters) is not int or max_characters < 1):
        message = "`max_characters` must be a whole number above 0."
        raise RefusedError(message, "Pass another, or leave it out.")
    return Cap(max_characters) if max_characters else None


def checked_paths(given: Paths, source: Source) -> tuple[str, ...]:
    """With `/` between their parts. An absolute path in the Space's project becomes relative."""
    if given is None:
        return ()
    several = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    items = checked_items("paths", several, limits.PATHS)
    if not all(isinstance(item, str | os.PathLike) for item in items):
        raise RefusedError("Each of `paths` must be a path.", 'Pass paths=["cmd/main.go"].')
    if any(len(os.fspath(item)) > limits.PATH_CHARACTERS for item in items):
        message = f"A path is past the limit of {limits.PATH_CHARACTERS:,} characters."
        raise RefusedError(message, "Pass the names of files, and not their text.")
    root = getattr(source, "root", None)
    project = project_of(root) if root else None
    paths = (_from_top(os.fspath(item), project) for item in items if os.fspath(item))
    return tuple(dict.fromkeys(paths))


def _from_top(path: str, project: Path | None) -> str:
    if project and os.path.isabs(path) and "\0" not in path:
        real = Path(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
        path = real.relative_to(project).as_posix() if real.is_relative_to(project) else path
    return posixpath.normpath(path.replace("\\", "/"))
