"""Plan one `add`: which files come in, under which names, and which are left out."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from spacekit.authoring.clients.added_texts import named_for, with_header_for_folder
from spacekit.authoring.clients.marks import without_generated
from spacekit.authoring.clients.project import (
    AddedText,
    ClientsRecord,
    Project,
    place_of_rule,
    subfolder_of_rule,
)
from spacekit.authoring.edit import changes
from spacekit.authoring.edit.bindings import BindingsEditor
from spacekit.authoring.edit.changes import Edit, FileChange, notes_of
from spacekit.authoring.edit.foreign_headers import HeaderScope, meaning_of, repaired
from spacekit.core.errors import NotFoundError, RefusedError, SpacekitError
from spacekit.core.files import encode_like
from spacekit.core.text import lines_of
from spacekit.definitions import agent, memory
from spacekit.definitions.agent import Agent
from spacekit.definitions.catalog import given_name, parse_memory
from spacekit.definitions.document import decode, split_document
from spacekit.definitions.findings import DefinitionError, FileError, Finding, errors
from spacekit.definitions.names import KINDS, MEMORY, FileKind, is_hidden_or_temporary
from spacekit.definitions.settings import fold
from spacekit.definitions.sources.folder import FolderSource
from spacekit.definitions.sources.repository import ignored_among
from spacekit.definitions.sources.source import check_size

_SUFFIX = re.compile(r"(\.memory|\.agent)?\.(md|mdc|mdx|markdown)$", re.IGNORECASE)
_RULES_WITHOUT_SUFFIX = (".cursorrules", ".windsurfrules", ".clinerules")
_CHECK_ACCESS = "Check its permissions."

_IGNORED = "git ignores it, and its copy would be committed. To share it, copy it in by hand."
_SKIP_ADVICE = "To add the other files, pass --skip-invalid."


class _FileToAdd(NamedTuple):
    file: Path
    kind: FileKind
    name: str
    """As it would be in the Space. It may not be a valid name."""
    skipped: str | None = None
    """Why it cannot be added, if that is plain from the listing."""


def _files_to_add(path: Path, name: str | None, root: Path) -> list[_FileToAdd]:
    """Each Markdown file at or below `path`, with the kind and name it would get in `root`."""
    named: list[tuple[Path, str, str | None]] = []
    if path.is_dir():
        folder = path.resolve()
        prefix = name or _prefix(folder, root)
        named = [
            (path / below, f"{prefix}/{_SUFFIX.sub('', below)}".lstrip("/"), skipped)
            for below, skipped in _markdown_below(folder, root)
        ]
    elif path.is_file() and (_SUFFIX.search(path.name) or path.name in _RULES_WITHOUT_SUFFIX):
        folder, stem = path.parent.resolve(), _SUFFIX.sub("", path.name).lstrip(".")
        prefix = _prefix(folder, root) if _kind_of(folder, root) else ""
        named = [(path, name or f"{prefix}/{stem}".lstrip("/"), None)]
    if not named:
        raise NotFoundError(
            f"There is no Markdown file to add at {path}.",
            "Give a file whose name ends in .md, or a folder that holds some.",
        )
    default_kind = _kind_of(folder, root) or MEMORY
    found = []
    for file, new_name, skipped in named:
        kind = next((one for one in KINDS if file.name.endswith(one.suffix)), default_kind)
        found.append(_FileToAdd(file, kind, new_name, skipped))
    return found


def _kind_of(folder: Path, root: Path) -> FileKind | None:
    return next((kind for kind in KINDS if folder.is_relative_to(root / kind.folder)), None)


def _prefix(folder: Path, root: Path) -> str:
    """What the names of a folder's files start with. Files already in the Space keep theirs."""
    if kind := _kind_of(folder, root):
        return "/".join(folder.relative_to(root / kind.folder).parts)
    return "" if folder == root else folder.name.lstrip(".")


def _markdown_below(folder: Path, root: Path) -> Iterator[tuple[str, str | None]]:
    """Each path, with the reason to skip it if there is one."""

    def refuse(error: OSError) -> None:
        raise RefusedError(f"Cannot list {error.filename}: {error.strerror}.", _CHECK_ACCESS)

    own = {root / kind.folder for kind in KINDS}
    for parent, folders, files in os.walk(folder, onerror=refuse):
        folders[:] = sorted(
            name
            for name in folders
            if not is_hidden_or_temporary(name)
            and name != "node_modules"
            and Path(parent, name) not in own
        )
        for name in sorted([*files, *folders]):
            file = Path(parent, name)
            below = file.relative_to(folder).as_posix()
            if is_hidden_or_temporary(name):
                continue
            if file.is_symlink() and file.is_dir():
                yield below, "It is a link to a folder. To add that, name it as a PATH of its own."
            elif _SUFFIX.search(name) and not file.is_dir():
                yield below, None if file.is_file() else "It is a broken link, or no regular file."


def _read_file(file: Path) -> bytes:
    try:
        check_size(file.stat().st_size)
        return file.read_bytes()
    except FileError as error:
        raise DefinitionError([error.finding(str(file))]) from None
    except OSError as error:
        raise RefusedError(f"Cannot read {file}: {error.strerror}.", _CHECK_ACCESS) from error


def _settings_notes(kind: FileKind, name: str, data: bytes) -> tuple[str, ...]:
    """Point out the frontmatter keys of an added file that spacekit will read as settings."""
    try:
        header = split_document(decode(data)).header
    except FileError:  # Validation refuses the file, and says why.
        return ()
    settings = {fold(key) for key in (memory.KEYS if kind == MEMORY else agent.KEYS)}
    return tuple(
        f"{kind.path(name)}:{pair.key.line}: '{key}' now acts as a setting."
        for key, pair in header.pairs.items()
        if fold(key) in settings
    )


class AddPlan:
    def __init__(self, folder: FolderSource, skip_invalid: bool) -> None:
        self._folder, self._skip_invalid = folder, skip_invalid
        self._project = Project(folder.root)
        self.planned: dict[str, FileChange] = {}
        self._edits: dict[str, Edit] = {}
        self._skipped: list[Edit] = []
        self._origins: list[tuple[str, str, bytes]] = []
        """For each client's file: its path, the path of its memory, and the text that was taken."""
        self._has_several = False

    def plan(self, given: Path, name: str | None) -> None:
        found = _files_to_add(given, name, self._folder.root)
        self._has_several |= len(found) > 1 or bool(self.planned)
        ignored = ignored_among(one.file for one in found if not one.skipped)
        for candidate in found:
            if candidate.file in ignored:
                candidate = candidate._replace(skipped=_IGNORED)
            elif not name and (folder := self._folder_of(candidate)):
                candidate = candidate._replace(name=named_for(folder, candidate.name))
            try:
                self._plan_file(candidate)
            except SpacekitError as error:
                if not self._skip_invalid:
                    raise self.with_advice(error) from None
                self._skip(candidate.name, str(candidate.file), str(error))

    def _folder_of(self, candidate: _FileToAdd) -> str:
        """The subfolder of the project that the file is a client's rule for, if it is one."""
        origin = self._project.path_of(candidate.file) if candidate.kind == MEMORY else None
        folder = subfolder_of_rule(origin or "")
        is_in_space = f"{folder}/".startswith(self._project.in_space(f"{MEMORY.folder}/"))
        return "" if is_in_space else folder

    def _plan_file(self, candidate: _FileToAdd) -> None:
        file, kind, name, skipped = candidate
        if skipped:
            return self._skip(name, str(file), skipped)
        whole, notes = _read_file(file), list[str]()
        taken = without_generated(str(file), whole)
        if taken != whole and not taken.strip():
            return self._skip(name, str(file), "`spacekit sync` wrote all of it.")
        path = kind.path(name := given_name(kind, name))
        data, repairs = repaired(kind, taken, file.name.endswith(MEMORY.suffix))
        if folder := self._folder_of(candidate):
            data = with_header_for_folder(name, data, folder)
        old = changes.current(self._folder, path)
        change = self.planned.get(path, FileChange(old, data, str(file)))
        if change.new != data or old not in (None, data):
            raise RefusedError(
                f"{file} would replace {path}, which has other content.",
                "Give it another name with --name.",
            )
        if old is None:
            notes += [f"{path}: What `spacekit sync` wrote was left out."] if taken != whole else []
            notes += [f"{path}:{repair}" for repair in repairs]
            notes += _settings_notes(kind, name, data)
        origin = self._project.path_of(file) if kind == MEMORY else None
        if origin and place_of_rule(origin):
            self._origins.append((origin, path, taken))
        if folder and old is None:
            notes.append(f"{origin} is for {folder}/, so its copy is too. `sync` leaves it there.")
        self.planned[path] = change
        self._edits[path] = Edit(name, path, change.outcome, tuple(notes))
        return None

    def _skip(self, name: str, file: str, *reasons: str) -> None:
        self._skipped.append(Edit(name, file, "skipped", reasons))

    def leave_out_invalid(self) -> None:
        """It repeats, since leaving out a memory may break an agent that came with it."""
        while self._skip_invalid:
            by_path: dict[str, list[Finding]] = {}
            for found in errors(changes.added_findings(self._folder, self.planned)):
                if found.path in self.planned:
                    by_path.setdefault(found.path, []).append(found)
            if not by_path:
                return
            for path, findings in by_path.items():
                file = self.planned.pop(path).copied_from or path
                reasons = notes_of(replace(found, path=file) for found in findings)
                self._skip(self._edits.pop(path).name, file, *reasons)

    def attach(self, old: bytes, agent: Agent) -> None:
        """A memory that is only a copy of another is not bound, or a prompt would have it twice."""
        reads: dict[str, dict[str, object]] = {}
        first_with: dict[tuple[str, HeaderScope], str] = {}
        for path, edit in list(self._edits.items()):
            if not MEMORY.name_of(path):
                continue
            file = parse_memory(edit.name, self.planned[path].new or b"")
            first, scope = first_with.setdefault(meaning_of(file), edit.name), HeaderScope.of(file)
            if agent.read_of(edit.name):
                continue
            if first == edit.name:
                reads[edit.name] = scope.options(agent)
                note = scope.remark(edit.name, agent) if reads[edit.name] else None
            else:
                note = f"'{edit.name}' is not attached, as it has the text of '{first}'."
            notes = [note] if note else []
            self._edits[path] = edit._replace(notes=(*edit.notes, *notes))
        new = old
        if reads:
            bindings = BindingsEditor(decode(old))
            bindings.read_new(reads)
            new = encode_like(old, bindings.text)
        self.planned[agent.path] = change = FileChange(old, new)
        self._edits[agent.path] = Edit(agent.name, agent.path, change.outcome)

    def with_advice(self, error: SpacekitError) -> SpacekitError:
        if self._has_several and not self._skip_invalid:
            error.help = f"{error.help} {_SKIP_ADVICE}"
            if not isinstance(error, DefinitionError):
                error.args = error.message, error.help
        return error

    def record_of_origins(self) -> dict[Path, bytes | None]:
        """The file to write so that `sync` may take these texts out of the clients' files."""
        if origins := [one for one in self._origins if one[1] in self.planned]:
            record = ClientsRecord.read(self._project)
            for origin, path, text in origins:
                record.note(AddedText.of(origin, self._edits[path].name, lines_of(decode(text))))
            record.save(self._project)
        return self._project.files_to_write()

    def edits(self, warnings: Iterable[Finding]) -> list[Edit]:
        for found in warnings:
            # That no agent reads a file which has just arrived is no news.
            if (edit := self._edits.get(found.path)) and not found.code.startswith("unused"):
                self._edits[found.path] = edit._replace(notes=edit.notes + notes_of([found]))
        return [*self._edits.values(), *self._skipped]
