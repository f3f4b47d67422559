"""Write what was planned for the clients' files, unless that would drop a hand edit unasked."""

import difflib
import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

from spacekit.authoring.clients.project import RECORD_FILE, ClientsRecord, Project
from spacekit.authoring.clients.settings import SERVER_FILES
from spacekit.authoring.clients.syncing import SyncPlan, plan_sync
from spacekit.authoring.clients.warnings import sync_warnings
from spacekit.authoring.edit.changes import FileChange
from spacekit.core.credentials import redact
from spacekit.core.errors import RefusedError, SpacekitError
from spacekit.core.files import remove_emptied_folders, write_all
from spacekit.core.text import lines_of, listed
from spacekit.definitions.catalog import Catalog
from spacekit.definitions.clients import CLAUDE_RULE, CLIENTS, SHARED_FILE
from spacekit.definitions.names import KINDS, SPACE_FILE, STATE_FOLDER
from spacekit.definitions.sources.location import source_at
from spacekit.definitions.sources.worktrees import git_place
from spacekit.definitions.space_file import read_space_file

_MOST_KEPT = 5_000
_MOST_COMMITS = 10

ClientFileOutcome = Literal["created", "changed", "deleted", "edited"]

Force = bool | str | Iterable[str | os.PathLike[str]]
_SETTINGS = {*(one.path for one in SERVER_FILES), *(one.hooks_file for one in CLIENTS.values())}


@dataclass(frozen=True)
class ClientFile:
    path: str
    """From the project's top."""
    outcome: ClientFileOutcome
    """`edited` is for generated text that was changed by hand, and is left so."""
    diff: str = ""
    """The lines that change, of a file of settings or one whose edit is dropped."""

    @classmethod
    def of(cls, path: str, change: FileChange, with_diff: bool) -> "ClientFile":
        outcome: ClientFileOutcome = "changed"
        if change.old is None or change.new is None:
            outcome = "created" if change.old is None else "deleted"
        if not with_diff:
            return cls(path, outcome)
        old, new = (
            lines_of((data or b"").decode("utf-8-sig")) for data in (change.old, change.new)
        )
        # Without context, since the lines around may hold another server's secret.
        lines = list(difflib.unified_diff(old, new, n=0))[2:]
        shown = (line.rstrip("\r\n") + "\n" for line in lines if not line.startswith("@@"))
        return cls(path, outcome, redact("".join(shown)))


@dataclass(frozen=True)
class Synced:
    """What `sync`, `install` or `uninstall` did, or would do."""

    files: tuple[ClientFile, ...]
    """Those that differ from what they should be. After a real run, those that were written."""
    warnings: tuple[str, ...] = ()
    steps: tuple[str, ...] = ()
    """What the user must still do in a client, after `install`."""
    store_moved_to: str | None = None
    """Where `install` has put the default store, or would."""

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)


class _EarlierTexts:
    """Tells a hand edit of generated text from text that is only stale, by the parts' digests.

    A text is no edit if `sync` has written it in this clone, or would from the Space as it is or
    was. A digest beside the text would tell that too, but two branches would conflict on it.
    """

    def __init__(self, project: Project) -> None:
        self._project, self._root = project, project.top / project.space
        place = git_place(project.top)
        is_ours = place and place.top == project.top
        folder = place.common if place and is_ours else self._root / STATE_FOLDER
        self._file = Path(folder, "spacekit-synced")

    def never_generated(
        self,
        digests: Collection[str],
        paths: Collection[str],
        generate: Callable[[Catalog], Collection[str]],
    ) -> set[str]:
        """Those of the `digests`, of texts in the files `paths`, that people must have written."""
        unknown = set(digests).difference(self._written())
        for version in self._likely_versions(paths) if unknown else ():
            # The Space may have been broken or elsewhere then.
            with suppress(SpacekitError), closing(source_at(self._root, **version)) as source:
                unknown.difference_update(generate(Catalog(source)))
            if not unknown:
                break
        return unknown

    def file_to_write(self, digests: Collection[str]) -> dict[Path, bytes | None]:
        """The list with these digests too, unless it has them."""
        if set(digests) <= set(written := self._written()):
            return {}
        kept = [one for one in written if one not in digests][-_MOST_KEPT:]
        return {self._file: "\n".join([*kept, *digests]).encode()}

    def _written(self) -> list[str]:
        try:
            return self._file.read_text(encoding="ascii", errors="replace").split()
        except FileNotFoundError:
            return []

    def _likely_versions(self, paths: Collection[str]) -> Iterator[dict[str, Any]]:
        """The folder, the index, and the commits that last changed these files or the Space."""
        yield from ({}, {"staged": True})
        sources = map(self._project.in_space, (SPACE_FILE, *(kind.folder for kind in KINDS)))
        commits = []
        for some in (list(map(self._project.target, paths)), list(sources)):
            commits += self._project.last_commits(some, _MOST_COMMITS)
        yield from ({"ref": commit} for commit in dict.fromkeys(commits))


def write_plan(
    project: Project,
    record: ClientsRecord,
    plan: SyncPlan,
    force: Force,
    *,
    write: bool,
    report_edits: bool = False,
) -> Synced:
    earlier = _EarlierTexts(project)
    edited = _edited(project, plan, earlier)
    forced = _forced(project, force, edited)
    spared = {path: sources for path, sources in edited.items() if path not in forced}
    record.save(project)
    moves_text = project.in_space(RECORD_FILE) in project.changes
    if spared and not report_edits and (moves_text or not forced):
        raise _edited_error(project, spared)
    warnings = [*sync_warnings(project, plan)]
    warnings += [
        f"{path}: --force drops the edit of the text from {_named(edited[path])}."
        for path in sorted(forced)
    ]
    for path in spared:
        project.leave(path)
    with_lines = {*_SETTINGS, project.in_space(SPACE_FILE), *forced}
    files = {p: ClientFile.of(p, change, p in with_lines) for p, change in project.changes.items()}
    files |= {path: ClientFile(path, "edited") for path in spared}
    if write:  # After a crash, no text is missing from both its old file and the new.
        planned = earlier.file_to_write({part.digest for part in plan.texts})
        planned |= project.files_to_write(project.in_space(RECORD_FILE), SHARED_FILE, CLAUDE_RULE)
        write_all(planned)
        remove_emptied_folders(planned, project.top)
    return Synced(tuple(files[path] for path in sorted(files)), tuple(warnings))


def _edited(project: Project, plan: SyncPlan, earlier: _EarlierTexts) -> dict[str, list[str]]:
    """The files whose generated text was changed by hand, with that text's sources."""

    def generated_from(catalog: Catalog) -> set[str]:
        then, settings = Project(project.top / project.space), read_space_file(catalog.source)
        texts = plan_sync(catalog, then, ClientsRecord.read(then), settings.clients).texts
        return {part.digest for part in texts}

    doubtful = [(path, part) for path, part in plan.replaced if not part.is_as_stated]
    digests, paths = {part.digest for _, part in doubtful}, {path for path, _ in doubtful}
    by_people = earlier.never_generated(digests, paths, generated_from)
    edited = defaultdict[str, list[str]](list)
    for path, part in doubtful:
        if part.digest in by_people:
            edited[project.target(path)].append(part.source)
    return edited


def _forced(project: Project, force: Force, edited: Mapping[str, object]) -> set[str]:
    if isinstance(force, bool):
        return set(edited) if force else set()
    forced = set()
    for given in [force] if isinstance(force, str) else force:
        path = project.path_of(project.top / Path(given))
        if not (path and project.is_inside(path) and project.target(path) in edited):
            message = f"{os.fspath(given)} has no edit of generated text. Nothing was written."
            raise RefusedError(message, "`spacekit sync --check` lists the files that have.")
        forced.add(project.target(path))
    return forced


def _edited_error(project: Project, edited: Mapping[str, list[str]]) -> RefusedError:
    lines = [
        f"{path}: generated text has a merge conflict."
        if "\n<<<<<<< " in f"\n{project.text_on_disk(path)}"
        else f"{path}: generated text was edited by hand. Its source is {_named(sources)}."
        for path, sources in edited.items()
    ]
    return RefusedError(
        "\n".join([*lines, "Nothing was written."]),
        "Make the same edit in the source, or resolve the conflict there. To keep a rule file as "
        "your own, delete its `spacekit:rule` line. To write a file anew and drop its edit, run "
        "`spacekit sync --force FILE`.",
    )


def _named(sources: list[str]) -> str:
    return listed([source or "the Space" for source in dict.fromkeys(sources)], 3)
