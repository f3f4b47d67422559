"""Who wrote each line of a seed."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any

from spacekit.core.errors import RefusedError
from spacekit.definitions.catalog import Catalog
from spacekit.definitions.document import is_lfs_pointer
from spacekit.definitions.sources.folder import FolderSource
from spacekit.definitions.sources.git import RefSource
from spacekit.definitions.sources.repository import Repository
from spacekit.definitions.sources.source import Source

_Authorship = tuple[str | None, str | None, datetime | None]
_UNCOMMITTED: _Authorship = (None, None, None)


@dataclass(frozen=True)
class SeedLine:
    """One line of a seed. `commit`, `author` and `date` are None if it is not committed."""

    line: int
    """The line's number in the memory's file."""
    text: str
    commit: str | None
    author: str | None
    date: datetime | None
    partial: bool = False
    """Whether a shallow clone's history ends at `commit`, so that the line may be older."""

    @property
    def committed(self) -> bool:
        return self.commit is not None

    def as_dict(self) -> dict[str, Any]:
        date = self.date and self.date.isoformat().replace("+00:00", "Z")
        return vars(self) | {"date": date, "committed": self.committed}


def blame(catalog: Catalog, name: str) -> list[SeedLine]:
    """The last commit to change each line of a memory's seed. A link is blamed by its target."""
    memory = catalog.memory(name)
    repository, porcelain = _porcelain(catalog.source, memory.path)
    if is_lfs_pointer("\n".join(line[1:] for line in porcelain if line.startswith("\t"))):
        raise RefusedError(
            f"{memory.path} is tracked by Git LFS, so git has no history of its lines.",
            "`git log` on the file shows who changed it.",
        )
    authorships = chain(_authorships(porcelain), repeat(_UNCOMMITTED))
    oldest = repository.oldest_fetched()
    lines = zip(
        memory.seed.split("\n")[:-1], islice(authorships, memory.seed_line - 1, None), strict=False
    )
    return [
        SeedLine(number, text, *authorship, partial=authorship[0] in oldest)
        for number, (text, authorship) in enumerate(lines, memory.seed_line)
    ]


def _porcelain(source: Source, path: str) -> tuple[Repository, list[str]]:
    """The file's repository, and the lines of `git blame --porcelain` if git has seen the file."""
    command = ("blame", "--porcelain", "--no-textconv", "--encoding=UTF-8")
    if isinstance(source, RefSource):
        repository, commit = Repository(source.root), str(source.origin().commit)
        path = f"{repository.prefix}{source.resolve(path)}"
        return repository, _lines(repository.run(*command, commit, "--", path))
    if not isinstance(source, FolderSource):
        raise RefusedError(
            f"{source.label} has no git history.", "Run `spacekit blame` in a clone of the Space."
        )
    target = Path(os.path.realpath(source.root / path))
    repository = Repository(target.parent)
    path = repository.prefix + target.name
    if repository.find_commit("HEAD") and repository.run("ls-files", "--", path):
        return repository, _lines(repository.run(*command, "--", path))
    return repository, []


def _lines(output: bytes) -> list[str]:
    return output.decode(errors="replace").split("\n")


def _authorships(porcelain: list[str]) -> Iterator[_Authorship]:
    """Commit, author and date of each line. As in the parser, a line also ends at a lone `\\r`."""
    commit = ""
    authors: dict[str, str] = {}
    dates: dict[str, datetime | None] = {}
    for line in porcelain:
        key, _, value = line.partition(" ")
        if line.startswith("\t"):
            found = (commit, authors[commit], dates[commit]) if commit.strip("0") else _UNCOMMITTED
            yield from repeat(found, 1 + line.removesuffix("\r").count("\r"))
        elif key == "author":
            authors[commit] = value
        elif key == "author-time":
            dates[commit] = _date(value)
        elif re.fullmatch("[0-9a-f]{40,64}", key):
            commit = key


def _date(seconds: str) -> datetime | None:
    try:
        return datetime.fromtimestamp(int(seconds), UTC)
    except (ValueError, OverflowError, OSError):  # Git stores any number as a commit's time.
        return None
