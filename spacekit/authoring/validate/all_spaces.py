"""Validate every Space that a folder stands for: on disk, in the git index or at a ref."""

from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path

from spacekit.authoring.validate.checks import validate
from spacekit.authoring.validate.finding_spaces import each_space
from spacekit.authoring.vendoring.address import SourceAddress
from spacekit.core import credentials
from spacekit.definitions.catalog import Catalog
from spacekit.definitions.document import decode
from spacekit.definitions.findings import FileError, Finding
from spacekit.definitions.names import MEMORY
from spacekit.definitions.sources.source import Source
from spacekit.definitions.space_file import read_space_file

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
    """Check the Spaces that `each_space` gives."""
    result, prefixes, copied = ValidationResult(), dict[Path, str](), set[Path]()
    for space, source, prefix in each_space(path, staged=staged, ref=ref, from_top=from_top):
        if not staged or source.paths():
            result.spaces.append(space)
        _add_findings(source, prefix, result)
        prefixes[space.resolve()] = prefix
        pins = map(SourceAddress.of, read_space_file(source).pins.values())
        copied.update(address.folder(space) for address in pins if not address.is_url)
    # The memories of a Space that others copy are used by those.
    in_use = tuple(f"{prefixes[space]}{MEMORY.folder}/" for space in copied & prefixes.keys())
    result.findings = sorted(
        one
        for one in set(result.findings)
        if not (one.code == "unused-memory" and one.path.startswith(in_use))
    )
    return result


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
