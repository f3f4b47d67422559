"""How names and paths of memories and agents map to each other."""

import json
import re
from typing import NamedTuple

from spacekit.core import limits
from spacekit.definitions.findings import FileError

SESSION = "session"
"""The key that stands for the session id, in a scope and in a stored context."""
STATE_FOLDER = ".spacekit"
SPACE_FILE = "spacekit.toml"

_FORBIDDEN = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_ABSOLUTE = re.compile("/|[A-Za-z]:/")


class FileKind(NamedTuple):
    """Memories or agents: where their files live and how they are named."""

    noun: str
    folder: str
    suffix: str

    def path(self, name: str) -> str:
        return f"{self.folder}/{name}{self.suffix}"

    def name_of(self, path: str) -> str | None:
        """The name that the file at `path` defines, or None if it is not loaded as this kind."""
        if (
            path.startswith(self.folder + "/")
            and path.endswith(self.suffix)
            and not is_hidden_or_temporary(path)
        ):
            return path[len(self.folder) + 1 : -len(self.suffix)]
        return None

    def name(self, written: str) -> str:
        """The name meant by `notes`, `notes.memory.md` or `memory/notes.memory.md`."""
        name = written.replace("\\", "/").removeprefix("./")
        if name.endswith(self.suffix):
            name = name.removesuffix(self.suffix).removeprefix(self.folder + "/")
        parts = name.split("/")
        if ".." in parts or _ABSOLUTE.match(name):
            raise FileError(
                "outside-space",
                f"The name '{written}' leads out of {self.folder}/.",
                f"Give the path below {self.folder}/, such as 'billing/refunds'.",
            )
        if (
            "" in parts
            or is_hidden_or_temporary(name)
            or _FORBIDDEN.search(name)
            or len(name) > limits.NAME_CHARACTERS
        ):
            raise FileError(
                "bad-name",
                f"'{written[:80]}' cannot name a file in {self.folder}/.",
                f"Use 1 to {limits.NAME_CHARACTERS} printable characters, and start no part of "
                "the name with a dot.",
            )
        return name


MEMORY = FileKind("memory", "memory", ".memory.md")
AGENT = FileKind("agent", "agents", ".agent.md")
KINDS = (MEMORY, AGENT)


def is_loaded(path: str) -> bool:
    return any(kind.name_of(path) for kind in KINDS)


def is_hidden_or_temporary(path: str) -> bool:
    """Hidden files, and the swap, backup and lock files of editors and merge tools."""
    name = path.rpartition("/")[2]
    return (
        path.startswith(".")
        or "/." in path
        or name.startswith("~$")
        or (name.startswith("#") and name.endswith("#"))
        or name.endswith(("~", ".swp", ".swo", ".swx", ".bak", ".orig", ".rej", ".tmp", "___"))
    )


def is_space_name(name: object) -> bool:
    return (
        isinstance(name, str)
        and 0 < len(name) <= limits.NAME_CHARACTERS
        and name.isprintable()
        and name == name.strip()
    )


def name_line(name: str) -> str:
    """The line that gives a Space this name. TOML quotes printable text as JSON does."""
    return f"name = {json.dumps(name, ensure_ascii=False)}\n"
