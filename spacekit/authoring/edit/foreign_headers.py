"""Headers that were written for another program: repair them, and read when their rule applies.

Only what is plainly not meant for spacekit is changed. A broken setting stays, and is an error.
"""

import re
from typing import NamedTuple

from spacekit.authoring.edit.yaml_text import inline
from spacekit.core.files import encode_like
from spacekit.core.text import listed, nearest
from spacekit.definitions import agent, memory
from spacekit.definitions.agent import Agent
from spacekit.definitions.catalog import Parsed
from spacekit.definitions.document import HANDLER, decode, parse_header, split_document
from spacekit.definitions.findings import FileError
from spacekit.definitions.globs import HEADER_KEYS, header_globs
from spacekit.definitions.memory import Memory
from spacekit.definitions.names import AGENT, FileKind
from spacekit.definitions.settings import fold
from spacekit.definitions.yaml_nodes import Node

_SET_ASIDE = "original_"
_CLAUDE_MEMORY_SCOPES = ("user", "project", "local")
_NEXT_KEY = re.compile(r"^(?=[^\s#\]}-])", re.MULTILINE)
"""Splits a header into the lines of each key at the top level, also where they are not YAML."""
_KEY_AND_VALUE = re.compile(r"(\w[\w -]*):[ \t]+(\S.*)", re.DOTALL)

_EVERY_FILE = {"*", "**", "**/*"}


class Repaired(NamedTuple):
    data: bytes
    notes: tuple[str, ...] = ()
    """What was changed, each as `LINE: TEXT`."""


class HeaderScope(NamedTuple):
    """When a coding agent's rule applies, as its header says."""

    globs: tuple[str, ...] = ()
    on_request: bool = False
    """Whether its client loads it only when it is asked for."""

    @classmethod
    def of(cls, file: Parsed[Memory]) -> "HeaderScope":
        """With `alwaysApply`, Cursor ignores the globs. Copilot applies no rule without any."""
        if not (file.draft and file.data):
            return cls()
        header = split_document(decode(file.data)).header
        said = {fold(key): str(pair.node.value).casefold() for key, pair in header.pairs.items()}
        if said.get("alwaysapply") == "true":
            return cls()
        is_optional = said.get("alwaysapply") == "false" or file.draft.name.endswith(
            ".instructions"
        )
        return cls(globs := header_globs(header), is_optional and not globs)

    def options(self, agent: Agent) -> dict[str, object]:
        if self.globs:
            return {"paths": list(self.globs)}
        can_recall = not agent.memories or {"recall", "files"} & set(agent.tools)
        return {"load": "on-demand"} if self.on_request and can_recall else {}

    def remark(self, memory: str, agent: Agent) -> str | None:
        """What the author may not expect of `options`."""
        if _EVERY_FILE.intersection(self.globs):
            return (
                f"'{memory}' is for every file, but a run with no path does not get it, and Codex "
                "and Gemini CLI must recall it. For every prompt, attach it with --reset."
            )
        if self.globs:
            return None
        if self.options(agent):
            return f"By its header, '{memory}' applies only on request, so it is read on demand."
        return f"The header of '{memory}' limits it to no paths, so it is in every prompt."

    def offer(self, memory: str) -> str:
        return (
            f"The header of '{memory}' says that it is for {listed(self.globs, 3)}. To load it "
            "only for those paths, attach it with --paths-from-header."
        )


def repaired(kind: FileKind, data: bytes, named_as_memory: bool) -> Repaired:
    """The body stays. In a file that is `named_as_memory`, `kind` is always spacekit's setting."""
    try:
        text = decode(data)
        if not HANDLER.detect(text):
            return Repaired(data)
        start, end, _ = HANDLER.span(text)
    except FileError:  # Validation refuses the file, and says why.
        return Repaired(data)
    header, notes = text[start:end], []
    is_yaml = _parsed(header) is not None
    line, entries = text.count("\n", 0, start) + 1, []
    for entry in _NEXT_KEY.split(header):
        change = _set_aside(kind, entry, named_as_memory) or (not is_yaml and _quoted(kind, entry))
        if change:
            entry, note = change
            notes.append(f"{line}: {note}")
        entries.append(entry)
        line += entry.count("\n")
    if not notes:
        return Repaired(data)
    return Repaired(encode_like(data, text[:start] + "".join(entries) + text[end:]), tuple(notes))


def settings_for_client(header: str, *without: str) -> list[str]:
    """The lines of each key in the header, but for those `without` and those of `HeaderScope`."""
    dropped = {*map(fold, (*without, *HEADER_KEYS, "alwaysApply"))}
    entries = filter(None, map(str.strip, _NEXT_KEY.split(header)))
    return [entry for entry in entries if fold(entry.partition(":")[0]) not in dropped]


def _parsed(yaml: str) -> Node | None:
    try:
        return parse_header(yaml, 1)
    except FileError:
        return None


def _quoted(kind: FileKind, entry: str) -> tuple[str, str] | None:
    """For a value that is not YAML, such as `argument-hint: [order] [--fast]`."""
    first, *more = entry.rstrip("\n").split("\n")
    comments = [line for line in more if line.startswith("#")]
    pair = _KEY_AND_VALUE.fullmatch(" ".join([first, *(x.strip() for x in more if x[:1] != "#")]))
    if not pair or _parsed(entry) is not None or "\n-" in entry:
        return None
    key, value = pair[1], pair[2].strip()
    settings = {*map(fold, agent.KEYS if kind == AGENT else memory.KEYS)} - {"description"}
    if fold(key) in settings or any(_is_setting(line, settings) for line in more):
        return None
    lines = [f"{key}: {inline(value)}", *comments]
    return "\n".join(lines) + "\n", f"The value of '{key}' was put in quotes, as it was not YAML."


def _is_setting(line: str, settings: set[str]) -> bool:
    """A setting that is indented by mistake must not vanish into the text above it."""
    return ":" in line and fold(line.partition(":")[0]) in settings


def _set_aside(kind: FileKind, entry: str, named_as_memory: bool) -> tuple[str, str] | None:
    """For a key that has the name of a setting, and means something else to another program."""
    key = entry.partition(":")[0]
    if key not in (("model", "memory") if kind == AGENT else ("kind",)):
        return None
    node = _parsed(entry)
    if not (node and isinstance(node.value, dict)):
        return None
    value = node.value[key].node.value
    if key == "model":
        is_foreign = isinstance(value, list)
    elif key == "memory":
        is_foreign = value in _CLAUDE_MEMORY_SCOPES
    else:
        is_foreign = bool(value) and not (named_as_memory or nearest(str(value), memory.KINDS, 0.7))
    if not is_foreign:
        return None
    note = f"'{key}' was renamed to '{_SET_ASIDE}{key}', as spacekit has a setting of that name."
    return _SET_ASIDE + entry, note


def meaning_of(file: Parsed[Memory]) -> tuple[str, HeaderScope]:
    """The same for two memories if one is only a copy of the other."""
    return file.draft.seed.strip() if file.draft else "", HeaderScope.of(file)
