"""Validate a Space and write it as a bundle whose bytes depend only on its files and commit."""

import logging
import os
import stat
import zipfile
from collections.abc import Iterable
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from spacekit.authoring.case_results import CaseReport, RunCases
from spacekit.authoring.validate.checks import validate
from spacekit.core.errors import NotFoundError, RefusedError
from spacekit.core.files import first_bytes, replacing
from spacekit.core.text import count, digest, one_line
from spacekit.definitions.agent import Agent
from spacekit.definitions.canvas import bindings_of
from spacekit.definitions.catalog import Catalog
from spacekit.definitions.findings import DefinitionError, FileError, Finding, errors
from spacekit.definitions.names import AGENT, KINDS, STATE_FOLDER, is_loaded
from spacekit.definitions.sources.bundle import (
    MANIFEST,
    BundleSource,
    Manifest,
    check_limits,
    is_packable,
    quoted,
)
from spacekit.definitions.sources.folder import FolderSource
from spacekit.definitions.sources.git import RefSource
from spacekit.definitions.sources.repository import NoRepositoryError
from spacekit.definitions.sources.source import Source
from spacekit.definitions.space_file import read_space_file, space_name

log = logging.getLogger("spacekit")

_MOST_FAILURES = 5


@dataclass(frozen=True)
class Packed(Manifest):
    """The manifest of a new bundle, with the warnings that validation gave."""

    warnings: tuple[Finding, ...]


def pack(catalog: Catalog, output: Path, run_cases: RunCases | None = None) -> Packed:
    """Write the bundle to `output`. On any error, what was at `output` stays as it was."""
    _check_output(catalog.source, output)
    pinned = _PinnedSource(catalog.source)
    checked = Catalog(pinned)
    findings = validate(checked)
    if found := errors(findings):
        raise DefinitionError(found)
    _check_paths(pinned)
    if run_cases:
        _require_passed(run_cases(checked, None))
    bindings = {name: _listed_bindings(checked.agent(name)) for name in checked.names(AGENT)}
    name = space_name(pinned)
    commit, dirty = _provenance(catalog.source, pinned.digests, name)
    packed = Packed(pinned.digests, bindings, commit, dirty, tuple(findings), name=name)
    _write(output, packed, pinned)
    return packed


def _require_passed(report: CaseReport) -> None:
    if failed := report.failed:
        lines = [f"{count(len(failed), 'case')} failed, so nothing was packed."]
        for case in failed[:_MOST_FAILURES]:
            failure = case.failures[0]
            lines.append(one_line(f"{case.path}:{failure.line}: {case.name}"))
            lines += (f"  {line}" for line in failure.describe())
        help = "`spacekit test` shows all. To pack anyway, pass --no-test, or test=False in Python."
        raise RefusedError("\n".join(lines), help)


def _listed_bindings(agent: Agent) -> dict[str, Any]:
    """Newer options are listed only where set, so other Spaces pack as in earlier releases."""
    bindings = bindings_of(agent)
    for read in bindings["read"]:
        for option in ("rerank", "paths"):
            if not read[option]:
                del read[option]
    return bindings


class _PinnedSource(Source):
    """A source held to the content it first had, so that what is validated is what is packed.

    Paths match exactly, as they will in the bundle, even where the disk ignores letter case.
    """

    def __init__(self, source: Source) -> None:
        self._source, self.label = source, source.label
        self._paths = source.paths()
        self.digests: dict[str, str] = {}
        self.refused: dict[str, FileError] = {}
        loaded = [path for path in self._paths if is_loaded(path)]
        check_limits(self.label, files=len(loaded))
        size = 0
        for path in loaded:
            try:
                data = _content(source, path)
            except FileError as error:
                self.refused[path] = error
                continue
            if data is None:
                raise self._changed(path)
            size += len(data)
            check_limits(self.label, size=size)
            self.digests[path] = digest(data)

    def read(self, path: str) -> bytes | None:
        if path in self.refused:
            raise self.refused[path]
        if path in self.digests:
            return self.content(path)
        return None if is_loaded(path) else self._source.read(path)

    def content(self, path: str) -> bytes:
        try:
            data = _content(self._source, path)
        except FileError as error:
            raise self._changed(path) from error
        if data is None or digest(data) != self.digests[path]:
            raise self._changed(path)
        return data

    def _changed(self, path: str) -> RefusedError:
        return RefusedError(
            f"{quoted(path)} changed while {self.label} was being packed.",
            "Pack again, or pack a commit with --ref.",
        )

    def paths(self) -> list[str]:
        return list(self._paths)

    def others(self) -> Iterable[str]:
        return self._source.others()

    def underlying(self) -> Source:
        return self._source


def _content(source: Source, path: str) -> bytes | None:
    """A file's bytes with LF line ends, since checkouts differ in them and bundles must not."""
    data = source.read(path)
    return data and data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def _check_output(source: Source, output: Path) -> None:
    target = Path(os.path.realpath(output))
    # A link in memory/ is one of the authors' files, wherever it leads.
    places = (target.parent, Path(os.path.realpath(output.parent)))
    authored = isinstance(source, FolderSource | RefSource) and any(
        place.is_relative_to(os.path.realpath(source.root / kind.folder))
        for kind in KINDS
        for place in places
    )
    if authored or target.suffix.lower() == ".md":
        raise RefusedError(
            f"A bundle at {output} would stand among the authors' files.",
            "Name a file outside memory/ and agents/, such as dist/space.zip.",
        )
    if target.parent.name == STATE_FOLDER or first_bytes(target).startswith(b"SQLite format 3"):
        raise RefusedError(
            f"A bundle at {output} could replace a store, and the runtime memory in it.",
            "Name a file elsewhere, such as dist/space.zip.",
        )


def _check_paths(pinned: _PinnedSource) -> None:
    if pinned.refused:
        raise DefinitionError(error.finding(path) for path, error in pinned.refused.items())
    if not pinned.digests:
        raise RefusedError(
            f"{pinned.label} has no memory and no agent to pack.",
            "Check the path, or start one with `spacekit new`.",
        )
    for path in pinned.digests:
        if not is_packable(path):
            raise RefusedError(
                f"{quoted(path)} cannot be a path in a bundle.",
                "Rename it, with no backslash and no control character.",
            )


def _provenance(
    source: Source, digests: dict[str, str], name: str | None
) -> tuple[str | None, bool | None]:
    """The source commit, and whether the packed files differ from it."""
    if isinstance(source, BundleSource):
        return source.manifest.commit, source.manifest.dirty
    if not isinstance(source, FolderSource):
        return source.origin().commit, False
    try:
        head = RefSource(source.root, "HEAD")
    except (NoRepositoryError, NotFoundError) as error:
        if source.origin().commit:  # A clone, but git is missing, or distrusts the folder's owner.
            log.warning("The bundle will name no source commit: %s", error.message)
        return None, None
    with closing(head):
        same_name = read_space_file(head).name == name
        return head.origin().commit, not (_has_same_files(head, digests) and same_name)


def _has_same_files(source: Source, digests: dict[str, str]) -> bool:
    """Compares content, because `git status` misses ignored files and the targets of links."""
    if set(filter(is_loaded, source.paths())) != digests.keys():
        return False
    try:
        return all(digest(_content(source, path) or b"") == digests[path] for path in digests)
    except FileError:
        return False


def _write(output: Path, manifest: Manifest, pinned: _PinnedSource) -> None:
    encoded = manifest.encode()
    check_limits(pinned.label, index=len(encoded))
    with suppress(OSError):  # The write then fails too, and says why.
        output.parent.mkdir(parents=True, exist_ok=True)
    with replacing(output) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(_entry(MANIFEST), encoded)
        for path in sorted(manifest.files):
            archive.writestr(_entry(path), pinned.content(path))


def _entry(path: str) -> zipfile.ZipInfo:
    """A zip entry that is the same on every machine. Compression would vary with zlib's build."""
    entry = zipfile.ZipInfo(path, date_time=(1980, 1, 1, 0, 0, 0))
    entry.compress_type = zipfile.ZIP_STORED
    entry.create_system = 3  # Unix, which gives the mode its meaning.
    entry.external_attr = (stat.S_IFREG | 0o644) << 16
    return entry
