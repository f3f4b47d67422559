"""Files that look like a memory or an agent but are not loaded, and Spaces within a tree."""

import re
from collections.abc import Iterable, Iterator

from spacekit.definitions.cases import CASES, misnamed_cases, read_cases
from spacekit.definitions.content import check_credentials
from spacekit.definitions.document import decode
from spacekit.definitions.findings import TOP, FileError, Finding, Report
from spacekit.definitions.names import KINDS, is_hidden_or_temporary
from spacekit.definitions.sources.source import Source

_MARKDOWN = re.compile(r"\.(md|markdown|memory|agent)(\.txt)?\s*$", re.IGNORECASE)
_ENDINGS = re.compile(r"(\.(md|markdown|memory|agent|txt)\s*){1,4}$", re.IGNORECASE)
_DEFINITION = re.compile(r"\.(memory|agent)\.md$", re.IGNORECASE)


def space_of(path: str) -> str | None:
    """The folder, as `""` or `"a/b/"`, of the Space that would load the file at `path`."""
    if is_hidden_or_temporary(path):
        return None
    for kind in KINDS:
        start = f"/{path}".find(f"/{kind.folder}/")
        if start >= 0 and path.endswith(kind.suffix):
            return path[:start]
    return None


def spaces_among(paths: Iterable[str]) -> set[str]:
    """The folders, as `space_of` gives them, of the Spaces that the files belong to.

    `agents/bot/agents/a.agent.md` belongs to `agents/bot/` if that has memories of its own.
    """
    outermost = {path: space for path in paths if (space := space_of(path)) is not None}
    known, spaces = set(outermost.values()), set()
    for path, space in outermost.items():
        folder = next(kind.folder for kind in KINDS if path.endswith(kind.suffix))
        inner = path[: f"/{path}".rfind(f"/{folder}/")]
        spaces.add(inner if inner in known else space)
    return spaces


def find_unloaded(source: Source, paths: Iterable[str]) -> Iterator[Finding]:
    """Check the files below `memory/` and `agents/` that define no memory or agent."""
    for path in paths:
        if is_hidden_or_temporary(path) or space_of(path) == "":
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
        if _DEFINITION.search(path) and not is_hidden_or_temporary(path) and space_of(path) is None:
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
