"""The project around a Space: its rule files, the changes planned for them, and their record."""

import os
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import accumulate
from pathlib import Path

import msgspec
from msgspec import Struct

from spacekit.authoring.edit import changes
from spacekit.authoring.edit.changes import FileChange
from spacekit.core.errors import RefusedError, SpacekitError
from spacekit.core.files import encode_like, encoding_of
from spacekit.core.text import digest
from spacekit.definitions.clients import CLIENTS, INSTRUCTION_FILES, SHARED_FILE, Client
from spacekit.definitions.document import decode
from spacekit.definitions.findings import DefinitionError, FileError
from spacekit.definitions.sources.folder import FolderSource
from spacekit.definitions.sources.repository import Repository
from spacekit.definitions.sources.worktrees import project_of

_CLIENTS_PATHS = (
    *INSTRUCTION_FILES,
    *(".claude", ".codex", ".cursor", ".gemini", ".github", ".vscode", ".mcp.json"),
)

RECORD_FILE = "spacekit.clients.json"
_RECORD_FORMAT = 1

_RULE_FOLDERS = [one.rules_folder for one in CLIENTS.values() if one.rules_folder]


class AddedText(Struct, omit_defaults=True):
    """A text that `add` took from a client's file."""

    path: str
    memory: str
    lines: int
    characters: int
    digest: str
    replaced: bool = False
    """Whether `sync` has taken the text out of that file."""

    @classmethod
    def of(cls, path: str, memory: str, lines: Sequence[str]) -> "AddedText":
        bare = _without_ends(lines)
        return cls(path, memory, len(bare), sum(map(len, bare)), _digest(bare))

    def is_all_of(self, lines: Sequence[str]) -> bool:
        return len(lines) == self.lines and bool(self.find(lines))

    def find(self, lines: Sequence[str]) -> slice | None:
        """Where the text stands unchanged among these lines."""
        bare = _without_ends(lines)
        before = [0, *accumulate(map(len, bare))]
        for start in range(len(bare) - self.lines + 1):
            end = start + self.lines
            is_as_long = before[end] - before[start] == self.characters
            if is_as_long and _digest(bare[start:end]) == self.digest:
                return slice(start, end)
        return None


class Project:
    """Paths start from the project's top. Reading gives a file as it is planned to be."""

    def __init__(self, space: Path) -> None:
        self.top = project_of(space)
        self.space = space.relative_to(self.top).as_posix()
        """The Space's path, which is `.` if it is the top."""
        self._folder = FolderSource(self.top)
        self._planned: dict[str, FileChange] = {}

    def in_space(self, path: str) -> str:
        return path if self.space == "." else f"{self.space}/{path}"

    def path_of(self, file: Path) -> str | None:
        """None for a file outside the project. A link counts where it stands."""
        place = file.absolute().parent.resolve() / file.name
        return place.relative_to(self.top).as_posix() if place.is_relative_to(self.top) else None

    def target(self, path: str) -> str:
        """Where `path` leads. Two files that are linked are planned as one."""
        real = self._real(path)
        if not real.is_relative_to(self.top):
            raise RefusedError(
                f"{path} is a link that leads out of the project. Nothing was written.",
                "Replace the link with a copy.",
            )
        return real.relative_to(self.top).as_posix()

    def is_inside(self, path: str) -> bool:
        return self._real(path).is_relative_to(self.top)

    def _real(self, path: str) -> Path:
        real = self.top
        for part in path.split("/"):
            real = Path(os.path.realpath(real / part))
            for _ in range(len(self._links_as_files)):
                if real in self._links_as_files:
                    real = Path(os.path.realpath(real.parent / os.fsdecode(real.read_bytes())))
        return real

    @cached_property
    def _links_as_files(self) -> set[Path]:
        """With `core.symlinks=false`, git writes a link as a file that holds where it leads."""
        listed = self._git("ls-files", "-z", "--stage", "--", *_CLIENTS_PATHS).split("\0")
        links = (self.top / one.partition("\t")[2] for one in listed if one.startswith("120000"))
        files = (one for one in links if one.is_file() and not one.is_symlink())
        return {one for one in files if re.fullmatch(rb"[^\n\0]+", one.read_bytes())}

    def ignored(self, paths: Collection[str]) -> list[str]:
        """Those that git ignores, or would once they are written."""
        options = "--no-literal-pathspecs", "-c", "core.quotePath=off"
        inside = (self.target(path) for path in paths if self.is_inside(path))
        return self._git(*options, "check-ignore", "--", *inside).splitlines()

    def tracked(self, *patterns: str) -> list[str]:
        listed = self._git("--no-literal-pathspecs", "ls-files", "-z", "--", *patterns)
        return list(filter(None, listed.split("\0")))

    def last_commits(self, paths: Collection[str], most: int) -> list[str]:
        return self._git(
            "log", f"-{most}", "--no-show-signature", "--format=%H", "--", *paths
        ).split()

    def _git(self, *arguments: str) -> str:
        """Empty outside a repository, and if the command fails, as some do to say "none"."""
        with suppress(SpacekitError):
            if (self.top / ".git").exists():
                return os.fsdecode(Repository(self.top).run(*arguments))
        return ""

    def data(self, path: str) -> bytes | None:
        target = self.target(path)
        if target not in self._planned:
            old = changes.current(self._folder, target)
            self._planned[target] = FileChange(old, old)
        return self._planned[target].new

    def text(self, path: str) -> str | None:
        """With `\\n` line ends, and no BOM."""
        try:
            return None if (data := self.data(path)) is None else decode(data)
        except FileError as error:
            raise DefinitionError([error.finding(path)]) from None

    def exact_text(self, path: str) -> str:
        """With the file's own line ends, and no BOM. It is empty if there is no file."""
        self.text(path)  # Refuses what is not text.
        return (self.data(path) or b"").decode("utf-8-sig")

    def text_on_disk(self, path: str) -> str:
        return decode(changes.current(self._folder, self.target(path)) or b"")

    def text_if_readable(self, path: str) -> str | None:
        """None in place of an error, for a file that may be none of spacekit's business."""
        with suppress(DefinitionError, RefusedError):
            return self.text(path)
        return None

    def set_data(self, path: str, data: bytes | None) -> None:
        self.data(path)
        target = self.target(path)
        self._planned[target] = self._planned[target]._replace(new=data)

    def set_text(self, path: str, text: str | None) -> None:
        """The file keeps its BOM and line ends. None deletes it."""
        if text != self.text(path):
            like = self.data(path) or self._planned[self.target(path)].old or b""
            self.set_data(path, None if text is None else encode_like(like, text))

    def set_exact_text(self, path: str, text: str) -> None:
        """The file keeps its BOM."""
        self.set_data(path, text.encode(encoding_of(self.data(path) or b"")))

    def leave(self, path: str) -> None:
        """Take back what was planned for it."""
        self.set_data(path, self._planned[self.target(path)].old)

    def is_link(self, path: str) -> bool:
        return (self.top / path).is_symlink() or self.top / path in self._links_as_files

    def rules_of(self, client: Client) -> list[str]:
        """The files on disk that the client loads as rules."""
        if not client.rules_folder or not self.is_inside(client.rules_folder):
            return []
        below = os.walk(self.top / client.rules_folder)
        files = (Path(parent, name) for parent, _, names in below for name in names)
        return sorted(filter(client.is_rule, (f.relative_to(self.top).as_posix() for f in files)))

    @property
    def changes(self) -> dict[str, FileChange]:
        return {path: one for path, one in self._planned.items() if one.old != one.new}

    def files_to_write(self, *first: str) -> dict[Path, bytes | None]:
        """For `write_all`. The files in `first` go before the others."""
        early = [self.target(path) for path in first if self.is_inside(path)]
        in_order = sorted(self.changes.items(), key=lambda pair: pair[0] not in early)
        return changes.files_to_write(self._folder, dict(in_order))


class ClientsRecord(Struct, omit_defaults=True):
    """`spacekit.clients.json`: what `sync` may replace, and what `uninstall` must put back.

    It is committed, so that a colleague's clone knows the same. A Space with neither has no file.
    """

    format: int
    added: list[AddedText] = []
    was_empty: dict[str, str] = {}
    """The files, and the lists and objects in them, that were there but empty, with their text."""

    @classmethod
    def read(cls, project: Project) -> "ClientsRecord":
        path = project.in_space(RECORD_FILE)
        if (text := project.text(path)) is None:
            return cls(_RECORD_FORMAT)
        try:
            record = msgspec.json.decode(text, type=cls)
        except msgspec.DecodeError as error:
            raise RefusedError(
                f"{path} is damaged: {error}.",
                "Restore it from git. After a merge, keep the items of both sides.",
            ) from None
        if record.format != _RECORD_FORMAT:
            raise RefusedError(f"{path} was written by a newer spacekit.", "Upgrade spacekit.")
        return record

    def save(self, project: Project) -> None:
        self.added.sort(key=lambda one: (one.path, one.memory))
        if self == ClientsRecord.read(project):  # A formatter may have laid it out in its own way.
            return
        text = msgspec.json.format(msgspec.json.encode(self, order="deterministic"), indent=2)
        is_needed = self.added or self.was_empty
        project.set_text(project.in_space(RECORD_FILE), f"{text.decode()}\n" if is_needed else None)

    def note(self, added: AddedText) -> None:
        same = added.path, added.memory
        self.added = [*(one for one in self.added if (one.path, one.memory) != same), added]


def _without_ends(lines: Sequence[str]) -> list[str]:
    return [line.rstrip("\r\n") for line in lines]


def _digest(lines: Sequence[str]) -> str:
    return digest("\n".join(lines))[:16]


def place_of_rule(path: str) -> tuple[str, str] | None:
    """For a client's file: the folder that it is for, and its path from there."""
    parts = path.split("/")
    for depth in range(len(parts)):
        if any(one.owns(rest := "/".join(parts[depth:])) for one in CLIENTS.values()):
            return "/".join(parts[:depth]), rest
    return None


def subfolder_of_rule(path: str) -> str:
    """Empty for a client's file at the project's top, and for a file that is no client's."""
    return place[0] if (place := place_of_rule(path)) else ""


def rule_files_in(space: Path) -> list[str]:
    """The project's rule files, also in subfolders. The Space need not exist yet."""
    project = Project(space)
    found = [path for path in INSTRUCTION_FILES if (project.top / path).exists()]
    found += [path for client in CLIENTS.values() for path in project.rules_of(client)]
    below = [*(f"*/{path}" for path in INSTRUCTION_FILES), *(f"*/{one}/*" for one in _RULE_FOLDERS)]
    return list(dict.fromkeys([*found, *filter(place_of_rule, project.tracked(*below))]))


def clients_with(rule_files: list[str]) -> list[str]:
    """The clients that these files are for. `AGENTS.md` stands for Codex."""
    names = {place[1] for place in map(place_of_rule, rule_files) if place}
    return [
        name
        for name, client in CLIENTS.items()
        if any(client.owns(one) and (one != SHARED_FILE or name == "codex") for one in names)
    ]
