"""The texts that `add` took from clients' files: whether they may go, and what comes back.

A rule that is added from a subfolder becomes a memory that applies only in that folder.
"""

import json
from collections.abc import Callable, Iterable
from functools import cached_property

from spacekit.authoring.clients.generated import BoundMemory, without_import_of_shared_file
from spacekit.authoring.clients.globs import glob_below
from spacekit.authoring.clients.marks import inert
from spacekit.authoring.clients.project import AddedText, ClientsRecord, Project, place_of_rule
from spacekit.authoring.edit.foreign_headers import (
    HeaderScope,
    meaning_of,
    repaired,
    settings_for_client,
)
from spacekit.core.files import encode_like
from spacekit.core.text import lines_of
from spacekit.definitions.canvas import Canvas, by_any_name
from spacekit.definitions.catalog import Catalog, parse_memory
from spacekit.definitions.clients import (
    CLAUDE_RULE,
    CLIENTS,
    INSTRUCTION_FILES,
    SHARED_FILE,
    Client,
)
from spacekit.definitions.document import HANDLER, decode
from spacekit.definitions.names import MEMORY
from spacekit.definitions.sources.repository import ignored_among


def named_for(folder: str, name: str) -> str:
    """Put the folder before the name, as in `web/AGENTS`, unless the name has it already."""
    start = "/".join(part.lstrip(".") for part in folder.split("/"))
    return name if f"/{start.rpartition('/')[2]}/" in f"/{name}" else f"{start}/{name}"


def with_header_for_folder(name: str, data: bytes, folder: str) -> bytes:
    """The rule with `paths` that limit it to `folder`, unless it applies only on request."""
    file = parse_memory(name, data)
    if not file.draft or (scope := HeaderScope.of(file)).on_request:
        return data
    header, body = HANDLER.split(decode(data))
    paths = json.dumps(
        [glob_below(folder, glob) for glob in scope.globs or ["**"]], ensure_ascii=False
    )
    lines = "".join(f"{one}\n" for one in settings_for_client(header))
    return encode_like(data, f"---\n{lines}paths: {paths}\n---\n{body}")


def _is_same_rule(rule: BoundMemory, text: str, folder: str) -> bool:
    """Whether adding this text from a file in `folder` would give that seed, for those paths."""
    name, (data, _) = rule.memory.name, repaired(MEMORY, text.encode(), False)
    file = parse_memory(name, with_header_for_folder(name, data, folder))
    has_seed = file.draft and file.draft.seed.strip() == rule.memory.seed.strip()
    return bool(has_seed and set(HeaderScope.of(file).globs) == set(rule.read.paths))


class AddedTexts:
    """It keeps `record` up to date. `read` names the memories that the clients get."""

    def __init__(
        self, catalog: Catalog, project: Project, record: ClientsRecord, read: Iterable[str]
    ) -> None:
        self._catalog, self._project, self._record = catalog, project, record
        self._read = {name: catalog.parse_memory(name) for name in read}
        self.warnings: list[str] = []
        for added in list(record.added):
            if catalog.parse_memory(added.memory):
                continue
            if name := self._new_name(added):
                added.memory = name
            elif not added.replaced:
                record.added.remove(added)

    def from_files(self, wanted: Callable[[str], bool]) -> list[AddedText]:
        return [added for added in self._record.added if wanted(added.path)]

    def may_replace(self, added: AddedText) -> bool:
        """Whether clients get the text anyway, and git ignores neither its file nor its new one."""
        is_claudes = CLIENTS["claude"].owns(added.path) and added.path != SHARED_FILE
        places = {added.path, SHARED_FILE, *([CLAUDE_RULE] if is_claudes else [])}
        return self._is_delivered(added) and not places & self._ignored

    def seed_of(self, added: AddedText) -> str:
        """The seed of its memory, in the form that `SHARED_FILE` has."""
        file = self._catalog.parse_memory(added.memory)
        seed = file.draft.seed if file and file.draft else ""
        return inert(without_import_of_shared_file(seed)).strip()

    def is_loaded_in_its_folder(self, rule: BoundMemory, client: Client) -> bool:
        """Whether the client has the same from the file in a subfolder that it was added from."""
        for added in (one for one in self._record.added if one.memory == rule.memory.name):
            folder, name = place_of_rule(added.path) or ("", "")
            is_loaded = (
                folder and client.owns(name) and (name != SHARED_FILE or client.name == "cursor")
            )
            if not (is_loaded and client.name != "copilot"):
                continue
            if not (text := self._project.text_if_readable(added.path)):
                continue
            if _is_same_rule(rule, text, folder):
                return True
            self.warnings.append(
                f"{added.path} and its memory '{added.memory}' differ now, so {client.title} gets "
                "both. Move what is new in that file into the memory, and delete the file."
            )
        return False

    @cached_property
    def _ignored(self) -> set[str]:
        project, paths = self._project, [added.path for added in self._record.added]
        files = ignored_among(project.top / path for path in paths)
        places = project.ignored([SHARED_FILE, CLAUDE_RULE])
        return {*(path for path in paths if project.top / path in files), *places}

    def _is_delivered(self, added: AddedText) -> bool:
        """Whether the clients get its memory, or one with the same text for the same files."""
        if added.memory in self._read:
            return True
        file = self._catalog.parse_memory(added.memory)
        return bool(file and file.draft and meaning_of(file) in self._meanings)

    def give_back(self, added: AddedText) -> bytes | None:
        """What its file should have again: the original, or else the memory as it is now."""
        self._record.added.remove(added)
        file = self._catalog.parse_memory(added.memory)
        if not (file and file.draft and file.data is not None):
            self.warnings.append(
                f"What {added.path} had is not put back, as its memory '{added.memory}' is gone or "
                "broken. Take it from git's history if you want it."
            )
            return None
        data = file.data
        if added.path in INSTRUCTION_FILES and not added.is_all_of(lines_of(decode(data))):
            data = file.draft.seed.encode()  # A client would take a header for text.
        self._record.note(AddedText.of(added.path, added.memory, lines_of(decode(data))))
        return data

    @cached_property
    def _meanings(self) -> set[object]:
        return {meaning_of(file) for file in self._read.values() if file}

    @cached_property
    def _canvas(self) -> Canvas:
        return Canvas.load(self._catalog)

    def _new_name(self, added: AddedText) -> str | None:
        """The name that its memory has now, found by `renamed_from` or else by the text."""
        if memory := by_any_name(self._canvas.memories).get(added.memory):
            return memory.name
        for name, file in self._canvas.memory_files.items():
            if file.draft and added.is_all_of(lines_of(decode(file.data or b""))):
                return name
        return None
