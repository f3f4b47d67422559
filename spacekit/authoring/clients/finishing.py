"""Write what was planned for the clients' files, unless that would drop a hand edit unasked."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

from spacekit.authoring.clients.configuration import SERVER_FILES
from spacekit.authoring.clients.hand_edits import EarlierTexts
from spacekit.authoring.clients.project import Project
from spacekit.authoring.clients.record import RECORD_FILE, Record
from spacekit.authoring.clients.result import ClientFile, Synced
from spacekit.authoring.clients.syncing import SyncPlan, plan_sync
from spacekit.authoring.clients.warnings import sync_warnings
from spacekit.definitions.catalog import Catalog
from spacekit.definitions.clients import CLAUDE_RULE, CLIENTS, SHARED_FILE
from spacekit.definitions.names import SPACE_FILE
from spacekit.definitions.space_file import read_space_file
from spacekit.errors import RefusedError
from spacekit.text import listed

Force = bool | str | Iterable[str | os.PathLike[str]]
_SETTINGS = {*(one.path for one in SERVER_FILES), *(one.hooks_file for one in CLIENTS.values())}


def finish(
    project: Project,
    record: Record,
    plan: SyncPlan,
    force: Force,
    *,
    write: bool,
    report_edits: bool = False,
) -> Synced:
    earlier = EarlierTexts(project)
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
        earlier.note({part.digest for part in plan.texts})
        project.write(first=[project.in_space(RECORD_FILE), SHARED_FILE, CLAUDE_RULE])
    return Synced(tuple(files[path] for path in sorted(files)), tuple(warnings))


def _edited(project: Project, plan: SyncPlan, earlier: EarlierTexts) -> dict[str, list[str]]:
    """The files whose generated text was changed by hand, with that text's sources."""

    def generated_from(catalog: Catalog) -> set[str]:
        then, settings = Project(project.top / project.space), read_space_file(catalog.source)
        texts = plan_sync(catalog, then, Record.read(then), settings.clients).texts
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
