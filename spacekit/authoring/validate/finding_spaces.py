"""Find the Spaces that a folder stands for, and the files in one that are not loaded.

A Space may be on disk, in the git index or at a ref.
"""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from spacekit.core.errors import NotFoundError
from spacekit.core.text import one_line
from spacekit.definitions.cases import CASES, misnamed_cases, read_cases
from spacekit.definitions.content import check_credentials
from spacekit.definitions.document import decode
from spacekit.definitions.findings import TOP, FileError, Finding, Report
from spacekit.definitions.names import KINDS, is_hidden_or_temporary
from spacekit.definitions.sources.folder import FolderSource, is_space, nearest_space
from spacekit.definitions.sources.location import source_at
from spacekit.definitions.sources.source import Source
from spacekit.definitions.sources.worktrees import project_of, work_tree_top
from spacekit.definitions.space_file import read_space_file

_MARKDOWN = re.compile(r"\.(md|markdown|memory|agent)(\.txt)?\s*$", re.IGNORECASE)
_ENDINGS = re.compile(r"(\.(md|markdown|memory|agent|txt)\s*){1,4}$", re.IGNORECASE)
_DEFINITION = re.compile(r"\.(memory|agent)\.md$", re.IGNORECASE)


class FoundSpace(NamedTuple):
    folder: Path
    source: Source
    """It is closed when `each_space` goes on to the next Space."""
    prefix: str
    """What goes before its paths: the way from the current folder if it is below, else nothing."""


def _space_of(path: str) -> str | None:
    """The folder, as `""` or `"a/b/"`, of the Space that would load the file at `path`."""
    if is_hidden_or_temporary(path):
        return None
    for kind in KINDS:
        start = f"/{path}".find(f"/{kind.folder}/")
        if start >= 0 and path.endswith(kind.suffix):
            return path[:start]
    return None


def _spaces_among(paths: Iterable[str]) -> set[str]:
    """The folders, as `_space_of` gives them, of the Spaces that the files belong to.

    `agents/bot/agents/a.agent.md` belongs to `agents/bot/` if that has memories of its own.
    """
    outermost = {path: space for path in paths if (space := _space_of(path)) is not None}
    known, spaces = set(outermost.values()), set()
    for path, space in outermost.items():
        folder = next(kind.folder for kind in KINDS if path.endswith(kind.suffix))
        inner = path[: f"/{path}".rfind(f"/{folder}/")]
        spaces.add(inner if inner in known else space)
    return spaces


def find_unloaded(source: Source, paths: Iterable[str]) -> Iterator[Finding]:
    """Check the files below `memory/` and `agents/` that define no memory or agent."""
    for path in paths:
        if is_hidden_or_temporary(path) or _space_of(path) == "":
            continue
        if agent := CASES.name_of(path):
            yield from read_cases(source, agent).findings
            continue
        yield from misnamed_cases([path])
        report = Report(path)
        try:
            check_credentials(decode(source.read(path) or b""), report)
        except FileError as error:
            if error.code == "outside-space":  # It may be a folder of memories.
                report.add_error(error)
        yield from report.findings
        if _MARKDOWN.search(path) and not path.lower().endswith("/readme.md"):
            yield _not_loaded(path)


def find_misplaced(others: Iterable[str]) -> Iterator[Finding]:
    """Find memories and agents outside their folders, other than those of a nested Space."""
    for path in others:
        if (
            _DEFINITION.search(path)
            and not is_hidden_or_temporary(path)
            and _space_of(path) is None
        ):
            yield _not_loaded(path)


def _not_loaded(path: str) -> Finding:
    name = path.rpartition("/")[2]
    by_name = [kind for kind in KINDS if f".{kind.noun}." in name.lower()]
    by_folder = [kind for kind in KINDS if path.startswith(kind.folder + "/")]
    kind = (by_name or by_folder)[0]
    if kind in by_folder:
        reason = f"its name does not end in exactly {kind.suffix}"
        help = f"Rename it to {_ENDINGS.sub('', name)}{kind.suffix}."
    else:
        reason, help = f"it is outside {kind.folder}/", f"Move it into {kind.folder}/."
    return Finding.at(path, TOP, "not-loaded", f"This file is not loaded: {reason}.", help)


def each_space(
    path: Path | None, *, staged: bool = False, ref: str | None = None, from_top: bool = False
) -> Iterator[FoundSpace]:
    """The Space at `path`, or else those below it.

    Without a path, that is the nearest Space; or, at a repository's root or outside any Space,
    every one at or below the current folder. With `from_top`, paths start from the top of the
    Space's repository, as code hosts expect.
    """
    here, (path, is_one) = Path.cwd(), place_meant(path)
    spaces = [path] if path and is_one else spaces_below(path or here, staged, ref)
    # A commit that holds no Space has nothing to block, but a mistyped path must not pass.
    if not spaces and (not staged or (path and not path.exists())):
        raise no_space(path or here, ref)
    for space in spaces:
        real = Path(os.path.realpath(space))
        start = Path(work_tree_top(real) or here) if from_top else here
        below = real.is_relative_to(start) and real != start and not real.is_file()
        with closing(source_at(space, ref=ref, staged=staged)) as source:
            if ref is not None and not source.paths():
                raise no_space(space, ref)
            yield FoundSpace(
                space, source, f"{real.relative_to(start).as_posix()}/" if below else ""
            )


def place_meant(path: Path | None) -> tuple[Path | None, bool]:
    """The path that a command is about, if not the current folder, and whether it is one Space."""
    if path is None and not (Path.cwd() / ".git").exists():
        path = nearest_space(Path.cwd())
    return path, bool(path and (path.is_file() or is_space(path)))


def name_below(top: Path, space: Path) -> str:
    """The path of a Space from `top`, which is empty for `top` itself."""
    return "" if space == top else space.relative_to(top).as_posix()


def spaces_below(folder: Path, staged: bool = False, ref: str | None = None) -> list[Path]:
    with closing(source_at(folder, ref=ref, staged=staged)) as source:
        own = source.paths()
        prefixes = _spaces_among((*own, *source.others()))
    if not prefixes and (own or is_space(folder)):
        return [folder]
    return [folder / prefix for prefix in sorted(prefixes)]


def no_space(folder: Path, ref: str | None) -> NotFoundError:
    return NotFoundError(
        f"There is no Space at or below {folder}" + (f" in {one_line(ref)}." if ref else "."),
        "Pass --space PATH, or make one with `spacekit init`.",
    )


def space_for_clients() -> Path | None:
    """The nearest Space if it has `[clients]`, or else the one in the project that has.

    Where none has, it is the nearest, or the project's only one.
    """

    def has_clients(space: Path) -> bool:
        return read_space_file(FolderSource(space)).clients is not None

    nearest = nearest_space(here := Path.cwd())
    if nearest and has_clients(nearest):
        return nearest
    spaces = spaces_below(project_of(here)) if work_tree_top(here) else []
    only = spaces[0] if len(spaces) == 1 else None
    return next(filter(has_clients, spaces), only or nearest)
