"""Lock a Space, and check a change of its files against the whole Space before it is written."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from spacekit.authoring.validate.checks import validate
from spacekit.core.errors import RefusedError
from spacekit.core.files import locked
from spacekit.definitions.catalog import Catalog
from spacekit.definitions.findings import DefinitionError, FileError, Finding, errors
from spacekit.definitions.sources.folder import FolderSource
from spacekit.definitions.sources.source import Source, check_size


class Edit(NamedTuple):
    """What an edit did to one file."""

    name: str
    path: str
    outcome: str
    """`created`, `changed`, `unchanged` or `deleted`; or `skipped`, for a file not added."""
    notes: tuple[str, ...] = ()
    """Warnings, and effects of the edit that the author may not expect."""

    def as_dict(self) -> dict[str, Any]:
        return self._asdict()


class FileChange(NamedTuple):
    """A file's bytes before and after. None stands for no file."""

    old: bytes | None
    new: bytes | None
    copied_from: str | None = None
    """The file in which to mend an error, if the new bytes are a copy."""

    @property
    def outcome(self) -> str:
        if self.old == self.new:
            return "unchanged"
        return "created" if self.old is None else "deleted" if self.new is None else "changed"


class Preview(Source):
    """The memories and agents of a folder, as they would be with `files` written or deleted."""

    def __init__(self, folder: FolderSource) -> None:
        self._folder = folder
        self.label = folder.label
        self.files: dict[str, bytes | None] = {}

    def read(self, path: str) -> bytes | None:
        if path not in self.files:
            return self._folder.read(path)
        check_size(len(self.files[path] or b""))
        return self.files[path]

    def paths(self) -> list[str]:
        paths = {*self._folder.paths(), *self.files}
        return sorted(path for path in paths if self.files.get(path, b"") is not None)


@contextmanager
def editing(source: Source) -> Iterator[FolderSource]:
    """The Space's folder, which no other editor changes during the block."""
    if not isinstance(source, FolderSource):
        raise RefusedError(
            f"{source.label} is read-only: a bundle or a git ref cannot be edited.",
            "Open the Space's folder instead.",
        )
    try:
        with locked(source.root):
            yield source
    except OSError as error:
        raise RefusedError(
            f"Cannot change {error.filename or source.label}: {error.strerror}.",
            "Check the path and its permissions.",
        ) from error


def current(folder: FolderSource, path: str) -> bytes | None:
    try:
        return folder.read(path)
    except FileError as error:
        raise DefinitionError([error.finding(path)]) from None


def check(folder: FolderSource, changes: Mapping[str, FileChange]) -> list[Finding]:
    """Refuse changes that add an error, and return the warnings that they add."""
    added = added_findings(folder, changes)
    if found := errors(added):
        origins = {path: change.copied_from for path, change in changes.items()}
        error = DefinitionError(replace(f, path=origins.get(f.path) or f.path) for f in found)
        message = f"Nothing was written, since the edit would leave errors:\n{error.message}"
        raise RefusedError(message, error.help)
    return added


def added_findings(folder: FolderSource, changes: Mapping[str, FileChange]) -> list[Finding]:
    preview = Preview(folder)
    catalog = Catalog(preview)
    known = Counter(map(_identity, validate(catalog)))
    preview.files = {path: change.new for path, change in changes.items()}
    added = []
    for finding in validate(catalog):
        known[_identity(finding)] -= 1
        if known[_identity(finding)] < 0:
            added.append(finding)
    return added


def files_to_write(
    folder: FolderSource, changes: Mapping[str, FileChange]
) -> dict[Path, bytes | None]:
    """What to give `write_all`, unless a file has changed since it was read."""
    deleted = {path.casefold() for path, change in changes.items() if change.new is None}
    for path, change in changes.items():
        respelled = change.old is None and path.casefold() in deleted
        if not respelled and current(folder, path) != change.old:
            raise changed_meanwhile(path)
    return {folder.root / path: one.new for path, one in changes.items() if one.new != one.old}


def notes_of(warnings: Iterable[Finding]) -> tuple[str, ...]:
    return tuple(f"{finding} {finding.help}" for finding in warnings)


def changed_meanwhile(path: str) -> RefusedError:
    return RefusedError(
        f"{path} has changed since it was read, so nothing was written.",
        "Look at it again, then repeat the edit.",
    )


def _identity(finding: Finding) -> tuple[str, str, str]:
    """What stays the same about a finding when lines move."""
    return finding.path, finding.code, re.sub(r"line \d+", "line", finding.message)
