"""Validate every Space that a folder stands for: on disk, in the git index or at a ref."""

import os
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path

from spacekit import credentials
from spacekit.authoring.misplaced_files import spaces_among
from spacekit.authoring.validation import validate
from spacekit.definitions.catalog import Catalog
from spacekit.definitions.document import decode
from spacekit.definitions.findings import FileError, Finding
from spacekit.definitions.sources.folder import is_space, nearest_space, work_tree_top
from spacekit.definitions.sources.location import source_at
from spacekit.definitions.sources.source import Source
from spacekit.errors import NotFoundError
from spacekit.text import one_line

_WHOLE_FILE_CODES = ("unused-memory", "never-read", "not-shared", "not-loaded", "name-collision")


@dataclass
class ValidationResult:
    spaces: list[Path] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    """Paths start from the current folder if the Space is below it, else from the Space."""
    excerpts: dict[Finding, str] = field(default_factory=dict)
    """The line that a finding points at, where it helps and is safe to show."""


def validate_spaces(
    path: Path | None, *, staged: bool = False, ref: str | None = None, from_top: bool = False
) -> ValidationResult:
    """Check the Space at `path`, or else those below it.

    Without a path, that is the nearest Space; or, at a repository's root or outside any Space,
    every one at or below the current folder. With `from_top`, paths start from the top of the
    Space's repository, as code hosts expect.
    """
    here, result = Path.cwd(), ValidationResult()
    if path is None and not (here / ".git").exists():
        path = nearest_space(here)
    if path and (path.is_file() or is_space(path)):
        spaces = [path]
    else:
        spaces = _discover(path or here, staged, ref)
    # A commit that holds no Space has nothing to block, but a mistyped path must not pass.
    if not spaces and (not staged or (path and not path.exists())):
        raise _no_space(path or here, ref)
    for space in spaces:
        real = Path(os.path.realpath(space))
        start = Path(work_tree_top(real) or here) if from_top else here
        below = real.is_relative_to(start) and real != start and not real.is_file()
        with closing(source_at(space, ref=ref, staged=staged)) as source:
            if ref is not None and not source.paths():
                raise _no_space(space, ref)
            if not staged or source.paths():
                result.spaces.append(space)
            _add_findings(source, f"{real.relative_to(start).as_posix()}/" if below else "", result)
    result.findings = sorted(set(result.findings))
    return result


def _discover(folder: Path, staged: bool, ref: str | None) -> list[Path]:
    with closing(source_at(folder, ref=ref, staged=staged)) as source:
        own = source.paths()
        prefixes = spaces_among((*own, *source.others()))
    if not prefixes and (own or is_space(folder)):
        return [folder]
    return [folder / prefix for prefix in sorted(prefixes)]


def _no_space(folder: Path, ref: str | None) -> NotFoundError:
    return NotFoundError(
        f"There is no Space at or below {folder}" + (f" in {one_line(ref)}." if ref else "."),
        "Pass --space PATH, or make one with `spacekit init`.",
    )


def _add_findings(source: Source, prefix: str, result: ValidationResult) -> None:
    for path, group in groupby(validate(Catalog(source)), lambda finding: finding.path):
        found = [replace(finding, path=prefix + path) for finding in group]
        result.findings += found
        located = [finding for finding in found if finding.code not in _WHOLE_FILE_CODES]
        if located and not any(finding.code == "personal-data" for finding in located):
            lines = _safe_lines(source, path)
            result.excerpts |= {f: lines[f.line - 1] for f in located if f.line <= len(lines)}


def _safe_lines(source: Source, path: str) -> list[str]:
    """A file's lines, or none at all if it holds a credential, since a secret may span lines."""
    try:
        text = decode(source.read(path) or b"")
    except FileError:
        return []
    return [] if credentials.first(text) else text.split("\n")
