"""The files of the project that a Space is in, with the changes that are planned for them."""

import os
import re
from collections.abc import Collection
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from spacekit.authoring import changes
from spacekit.authoring.changes import FileChange
from spacekit.authoring.files import encode_like
from spacekit.definitions.clients import INSTRUCTION_FILES, Client
from spacekit.definitions.document import decode
from spacekit.definitions.findings import DefinitionError, FileError
from spacekit.definitions.sources.folder import FolderSource, project_of
from spacekit.definitions.sources.repository import Repository
from spacekit.errors import RefusedError, SpacekitError

_CLIENTS_PATHS = (
    *INSTRUCTION_FILES,
    *(".claude", ".codex", ".cursor", ".gemini", ".github", ".vscode", ".mcp.json"),
)


class Project:
    """Paths start from the project's top. Reading gives a file as it is planned to be."""

    def __init__(self, space: Path) -> None:
        self.top = project_of(space)
        self.space = space.relative_to(self.top).as_posix()
        """The way to the Space, which is `.` if it is the top."""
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

    def text_on_disk(self, path: str) -> str:
        return decode(changes.current(self._folder, self.target(path)) or b"")

    def text_if_readable(self, path: str) -> str | None:
        """For a file that is looked at only in case it is spacekit's."""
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

    def write(self, first: list[str]) -> None:
        """The files in `first` go before the others, and what is deleted goes last."""
        planned, early = self.changes, [self.target(path) for path in first if self.is_inside(path)]
        order = sorted(planned, key=lambda path: (planned[path].new is None, path not in early))
        changes.write(self._folder, {path: planned[path] for path in order})
        for path in (path for path in order if planned[path].new is None):
            with suppress(OSError):  # Up to the first folder that is not empty.
                for folder in Path(path).parents[:-1]:
                    (self.top / folder).rmdir()
