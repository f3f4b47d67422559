"""The text that clients get of an agent: instructions and seeds. Nothing here reads a store."""

import json
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from spacekit.authoring.clients.globs import for_client
from spacekit.authoring.clients.marks import MarkedText, inert, source_line
from spacekit.authoring.clients.project import Project
from spacekit.authoring.edit.foreign_headers import settings_for_client
from spacekit.core.text import backticks_for, lines_of, one_line
from spacekit.definitions.agent import Agent, Read
from spacekit.definitions.clients import SHARED_FILE, Client
from spacekit.definitions.document import HANDLER, decode
from spacekit.definitions.markdown import code_lines
from spacekit.definitions.memory import KEYS as MEMORY_KEYS
from spacekit.definitions.memory import Memory
from spacekit.definitions.names import MEMORY, SPACE_FILE

_IMPORT = re.compile(rf"(?m)^ {{0,3}}@(\./)?{re.escape(SHARED_FILE)}\s*$")
_CODE_OR_MENTION = re.compile(r"(?s)```.*?```|`[^`\n]*`|(?<!\S)@(?![/~])(\S*[\w/])")
_LIKE_A_PATH = re.compile(r"^\.\.?/|\.(md[cx]?|txt|rst|json|ya?ml|toml)$")
_ONLY_FOR_CLAUDE = "---\napplyTo: none\n---\n"
"""Claude Code ignores this header. It makes Copilot's CLI, which has the text, skip the file."""


class BoundMemory(NamedTuple):
    read: Read
    memory: Memory
    data: bytes
    """The memory's whole file."""

    @property
    def is_rule(self) -> bool:
        """Whether the whole seed is for certain paths."""
        return bool(self.read.is_whole and self.read.paths and self.memory.seed.strip())


def without_import_of_shared_file(text: str) -> str:
    """A `CLAUDE.md` often starts with that line. In the shared file it would import itself."""
    if not _IMPORT.search(text):
        return text
    code, lines = code_lines(text), lines_of(text)
    return "".join(line for at, line in enumerate(lines) if at in code or not _IMPORT.match(line))


def imports_shared_file(text: str) -> bool:
    return without_import_of_shared_file(text) != text


def shared_parts(
    project: Project, agent: Agent, bound: Sequence[BoundMemory], clients: Sequence[Client]
) -> list[MarkedText]:
    """A text that two files have, as `CLAUDE.md` and `AGENTS.md` often do, comes once.

    An empty source has a part too, so that the first texts of two branches do not meet in a merge.
    """
    texts = [(agent.path, agent.instructions)]
    texts += [(m.path, m.seed) for read, m, _ in bound if read.is_whole and not read.paths]
    texts.append((SPACE_FILE, "\n".join(_memory_index(project, agent, bound, clients))))
    parts: dict[str, MarkedText] = {}
    for path, text in texts:
        part = MarkedText(project.in_space(path), inert(without_import_of_shared_file(text)))
        parts.setdefault(part.digest, part)
    return list(parts.values())


def _memory_index(
    project: Project, agent: Agent, bound: Sequence[BoundMemory], clients: Sequence[Client]
) -> Iterator[str]:
    def item(one: BoundMemory) -> str:
        globs = ", ".join(map(_code, one.read.paths))
        named = f"{_code(one.memory.name)} ({_code(project.in_space(one.memory.path))})"
        about = "" if globs or not one.memory.description else f": {one.memory.description}"
        return one_line(f"- {globs}: {named}" if globs else f"- {named}{about}") + "\n"

    lacks_rules = any(client.rules_folder is None for client in clients)
    listed = [one for one in bound if not one.read.is_whole or (one.is_rule and lacks_rules)]
    how = "Read its file"
    if "recall" in agent.tools:
        how = "Call spacekit's `recall` with its name as `memory`, or read its file"
    if for_paths := "\n".join(item(one) for one in listed if one.read.paths):
        yield (
            "## Memory for certain files\n\nBefore you work on a file that matches, get that "
            f"memory, unless you have been given it. {how}.\n\n{for_paths}"
        )
    if on_demand := "\n".join(item(one) for one in listed if not one.read.paths):
        yield f"## More memory\n\nGet one when it bears on your task. {how}.\n\n{on_demand}"


def _code(text: str) -> str:
    ticks = backticks_for(text)
    return f"`{text}`" if ticks == "`" else f"{ticks} {text} {ticks}"


def rule_for(client: Client, project: Project, one: BoundMemory, is_own: bool) -> MarkedText:
    """In the client's own form. `is_own` says that it came from this client."""
    globs, description = for_client(client, one.read.paths), one.memory.description
    lines = [f"description: {_quoted(description)}"] if description else []
    if client.name == "claude":
        lines = ["paths:", *(f"  - {_quoted(glob)}" for glob in globs)]
    elif client.name == "cursor":  # It would take quotes for a part of the glob.
        lines += ["alwaysApply: false", f"globs: {','.join(globs)}"]
    else:
        lines.append(f"applyTo: {_quoted(','.join(globs))}")
    if is_own:  # Keys such as `excludeAgent` mean something to that client alone.
        lines += settings_for_client(HANDLER.split(decode(one.data))[0], *MEMORY_KEYS)
    header = "".join(f"{line}\n" for line in ("---", *lines, "---"))
    return MarkedText(project.in_space(one.memory.path), inert(one.memory.seed), header)


def claude_rule(
    project: Project, parts: Sequence[MarkedText], origins: Mapping[str, str]
) -> MarkedText:
    """These parts of the shared file, for `CLAUDE_RULE`.

    `origins` has the file that a source was added from, which is where its imports start.
    """
    texts = (
        source_line(part) + _with_imports_moved(project, part.text, origins.get(part.source, ""))
        for part in parts
    )
    return MarkedText(project.in_space(f"{MEMORY.folder}/"), "\n".join(texts), _ONLY_FOR_CLAUDE)


def _with_imports_moved(project: Project, text: str, origin: str) -> str:
    """Make each `@path` relative to `CLAUDE_RULE`.

    Every clone must get the same text, so untracked files on this disk do not count.
    """

    def moved(found: re.Match[str]) -> str:
        path = posixpath.join(posixpath.dirname(origin), found[1] or "")
        if found[1] and (_LIKE_A_PATH.search(found[1]) or path in project.tracked(path)):
            return f"@../../{posixpath.normpath(path)}"
        return found[0]

    return _CODE_OR_MENTION.sub(moved, text)


def _quoted(text: str) -> str:
    return json.dumps(one_line(" ".join(text.split("\n"))), ensure_ascii=False)
