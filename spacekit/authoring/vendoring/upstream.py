"""Read and validate what a source offers now, from a folder or from git."""

import os
import tempfile
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from spacekit.authoring.misplaced_files import find_unloaded
from spacekit.authoring.validation import check_canvas
from spacekit.authoring.vendoring.address import Address
from spacekit.authoring.vendoring.copies import Texts
from spacekit.authoring.vendoring.fetch import Fetched
from spacekit.authoring.vendoring.seeds import copy_of, own_paths
from spacekit.definitions.canvas import Canvas
from spacekit.definitions.catalog import Catalog
from spacekit.definitions.findings import DefinitionError, errors
from spacekit.definitions.names import MEMORY
from spacekit.definitions.sources.folder import FolderSource, work_tree_top
from spacekit.definitions.space_file import read_space_file
from spacekit.errors import NotFoundError, RefusedError


class Offer(NamedTuple):
    texts: Texts
    commit: str | None
    notes: tuple[str, ...]


class Upstreams:
    """Fetches each ref once, so that all Spaces of one update get the same commit."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._fetched: dict[tuple[str, str | None], Fetched] = {}

    def offer(self, space: Path, pin: str, address: Address) -> Offer:
        address.check()
        folder, commit = self._locate(space, address)
        source = FolderSource(folder)
        label = f"{address.path} in {address.source}" if address.path else address.source
        _require_valid(source, label)
        if not (texts := copy_of(source, pin)):
            raise NotFoundError(
                f"{label} has no memories of its own to copy.",
                "Name the folder that holds memory/. Within a repository, give it with --path.",
            )
        notes = tuple(
            f"'{other}' is left out, since {label} copies it from elsewhere. If you need it, add "
            "it from its own source."
            for other in read_space_file(source).pins
        )
        return Offer(texts, commit, notes)

    def _locate(self, space: Path, address: Address) -> tuple[Path, str | None]:
        url, path = address.source, PurePosixPath(address.path or "").as_posix()
        if not address.is_url:
            given, folder = Path(os.path.realpath(space / url)), address.folder(space)
            if not os.path.isdir(given):
                raise NotFoundError(
                    f"There is no folder {given}.", "Give a Space's folder or a git URL."
                )
            if not folder.is_relative_to(given):
                message = f"The path '{path}' is a link that leads out of {url}."
                raise RefusedError(message, "Give the folder that it leads to.")
            if _is_bare_repository(given):
                url = str(given)
            elif not address.ref:
                _require_other(space, folder)
                return folder, None
            elif top := work_tree_top(given):
                url, path = top, folder.relative_to(top).as_posix()
            else:
                message = f"{given} is not in a git repository, so it has no refs."
                raise RefusedError(message, "Leave the ref out.")
        key = url, address.ref
        if key not in self._fetched:
            self._fetched[key] = Fetched(*key, Path(tempfile.mkdtemp(dir=self._scratch)))
        return self._fetched[key].folder(path), self._fetched[key].commit


def _is_bare_repository(folder: Path) -> bool:
    return (folder / "HEAD").is_file() and (folder / "objects").is_dir()


def _require_other(space: Path, folder: Path) -> None:
    if folder == space or folder.is_relative_to(space / MEMORY.folder):
        raise RefusedError(
            "A Space cannot copy its own memories.", "Give the folder of another Space."
        )


def _require_valid(source: FolderSource, label: str) -> None:
    """Only what is copied counts: a broken agent in the source stops nobody."""
    paths = own_paths(source)
    found = check_canvas(Canvas.load(Catalog(source), paths))
    found += [one for one in find_unloaded(source, paths) if one.code == "outside-space"]
    found += read_space_file(source).findings  # It tells which memories are the source's own.
    if problems := errors(found):
        error = DefinitionError(sorted(problems))
        raise RefusedError(
            f"Nothing was copied, since {label} has errors:\n{error.message}", error.help
        )
