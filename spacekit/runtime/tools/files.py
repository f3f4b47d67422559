"""The `files` tool: memory as files under /memories. Nothing here touches the disk.

Seeds are read-only files. The model's own files are entries whose key is their path.
"""

import re
from collections.abc import Callable, Collection, Iterable
from functools import partial
from typing import TYPE_CHECKING, Any

from spacekit.core import limits
from spacekit.core.errors import RefusedError
from spacekit.definitions.agent import Agent
from spacekit.definitions.memory import Memory
from spacekit.runtime.bindings import Bindings
from spacekit.runtime.entries.changes import Change, Fact, Removal, checked_fact
from spacekit.runtime.entries.entry import EntryVersion
from spacekit.runtime.input_checks import checked_name
from spacekit.runtime.tools import file_text
from spacekit.runtime.tools.file_text import ROOT
from spacekit.runtime.tools.tool import RunCalls, Tool, schema_of, waits_for_review
from spacekit.runtime.tracing.events import MemoryRecalled, TracedHit
from spacekit.runtime.tracing.recorder import Recorder

if TYPE_CHECKING:  # A run that only reads never loads these.
    from spacekit.runtime.entries.write_set import WriteSet
    from spacekit.runtime.entries.writer import Writer

_SEEDS = f"{ROOT}/seeds"
_NEEDS = {
    "view": ("path",),
    "create": ("path",),
    "str_replace": ("path", "old_str"),
    "insert": ("path", "insert_line", "insert_text"),
    "delete": ("path",),
    "rename": ("old_path", "new_path"),
}
_ALSO_CHANGED = "\nAnother run has also written there since you last looked. View it again."
_ChangesAndReply = tuple[list[Change], str]
"""A command's changes, and the reply once they are made."""


def checked_path(written: str) -> str:
    checked_name("The path", written)
    _, *parts = re.sub("/+", "/", written).rstrip("/").split("/")
    odd = re.search(r"[\\\x00-\x1f\x7f-\x9f]|%(2e|2f|5c)", written, re.IGNORECASE)
    plain = all(part == part.strip() and part not in (".", "..") for part in parts)
    if odd or not plain or not written.startswith("/") or parts[:1] != [ROOT[1:]]:
        raise RefusedError(
            f"A path must stay inside {ROOT}, with no `..`, backslash or control character.",
            f"Use one such as {ROOT}/notes.md, of at most {limits.NAME_CHARACTERS} characters.",
        )
    return "/" + "/".join(parts)


def _within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder + "/")


def _absent(path: str) -> RefusedError:
    return RefusedError(f"The path {path} does not exist.", f"View {ROOT} to see what does.")


def _file(path: str, text: str, replaces: str | None = None) -> Fact:
    if not text.strip():
        advice = "Give it some text (`file_text` in create), or remove it with delete."
        raise RefusedError("A file cannot be empty.", advice)
    return checked_fact(text, path, replaces)


def _files_at(path: str, keyed: list[EntryVersion]) -> dict[str, EntryVersion]:
    """The file at `path`, or those below it, among entries whose keys start with `path`."""
    files = {entry.key: entry for entry in keyed if entry.key and _within(entry.key, path)}
    return {name: entry for name, entry in files.items() if not _within(name, _SEEDS)}


class FileCommands:
    """One run's files. An edit reads and writes in one transaction, so it loses no other's."""

    def __init__(
        self,
        agent: Agent,
        bindings: Bindings,
        recorder: Recorder,
        write_set: "WriteSet",
        in_prompt: Collection[str],
    ) -> None:
        """`in_prompt` has the ids of the entries that the prompt showed as they then were."""
        self._recorder, self._write_set, self._in_prompt = recorder, write_set, in_prompt
        self._redact = bindings.redact
        read = [
            bindings.bound[one.name].memory for one in agent.reads if one.name in bindings.bound
        ]
        self._seeds = {f"{_SEEDS}/{memory.name}.md": memory for memory in read}
        self._own_memory = agent.write or ""
        self._reads_own_files = any(memory.name == agent.write for memory in read)
        self._viewed: dict[str, int] = {}
        """The version that the run last viewed of each file, by the id of the file's entry."""

    def call(self, command: str, **given: Any) -> str:
        if command not in _NEEDS:
            raise RefusedError("There is no such command.", f"Use one of: {', '.join(_NEEDS)}.")
        if missing := [name for name in _NEEDS[command] if name not in given]:
            advice = f"Call it again with {', '.join(_NEEDS[command])}."
            raise RefusedError(f"{command} needs `{missing[0]}`.", advice)
        paths = [checked_path(given[name]) for name in _NEEDS[command] if name.endswith("path")]
        if command == "view":
            return self._view(paths[0], given.get("view_range"))
        for path in paths:
            if path == ROOT or _within(path, _SEEDS):
                advice = f"Keep your notes in a file of your own, such as {ROOT}/notes.md."
                raise RefusedError(f"{path} is read-only.", advice)
        applied, reply = self._write_set.apply_plan(partial(self._plan, command, paths, given))
        changed = [result.entry for result in applied.remembered] + applied.removed
        if held := [entry for entry in changed if entry.held]:
            reply = waits_for_review(held) + " The other files were changed." * (held != changed)
        warnings = (warning for result in applied.remembered for warning in result.warnings)
        return " ".join([reply, *dict.fromkeys(warnings)])

    def _plan(
        self, command: str, paths: list[str], given: dict[str, Any], writer: "Writer"
    ) -> _ChangesAndReply:
        path = paths[0]
        match command:
            case "create":
                _check_free(writer, path)
                return [
                    _file(path, given.get("file_text", ""))
                ], f"File created successfully at: {path}"
            case "str_replace":
                if "new_str" not in given and given.keys() & {"file_text", "insert_text"}:
                    advice = "Without it, `old_str` would only be removed."
                    raise RefusedError("str_replace takes the new text as `new_str`.", advice)
                old, new = given["old_str"], given.get("new_str", "")
                return self._edit(writer, path, lambda text: file_text.replaced(text, old, new))
            case "insert":
                line, added = given["insert_line"], given["insert_text"]
                return self._edit(writer, path, lambda text: file_text.inserted(text, line, added))
            case "delete":
                return self._delete(writer, path)
            case _:
                return self._rename(writer, path, paths[1])

    def _view(self, path: str, lines: list[int] | None) -> str:
        own = _files_at(path, self._write_set.keyed_from(path)) if self._reads_own_files else {}
        hits = []
        if seed := self._seeds.get(path):
            text = file_text.numbered(path, seed.seed, lines)
            hits.append(TracedHit(seed.name, seed.name, "seed", 0))
        elif file := own.get(path):
            text = file_text.numbered(path, file.text, lines)
            hits.append(TracedHit(file.id, self._own_memory, "runtime", 0, file.version))
        else:
            sizes = {name: len(m.seed) for name, m in self._seeds.items() if _within(name, path)}
            sizes |= {name: len(file.text) for name, file in own.items()}
            if not sizes and path != ROOT:
                raise _absent(path)
            text = file_text.listing(path, sizes)
        # The path is the key of an entry that may be erased, so only a seed's is traced.
        query = self._redact(path) if path == ROOT or _within(path, _SEEDS) else None
        self._recorder.record(MemoryRecalled(query, None, "files", hits))
        if path in own:
            self._viewed[own[path].id] = own[path].version
        return text

    def _edit(self, writer: "Writer", path: str, change: Callable[[str], str]) -> _ChangesAndReply:
        if not self._reads_own_files:
            message = f"'{self._own_memory}' is not in your read set, so you cannot edit files."
            raise RefusedError(message, "Create a new file instead.")
        if not (file := writer.with_key(path)):
            raise _absent(path)
        edited = _file(path, change(file.text + "\n"), file.id)
        return [edited], f"The file {path} has been edited.{self._warn_of_others([file])}"

    def _delete(self, writer: "Writer", path: str) -> _ChangesAndReply:
        files = _existing(writer, path)
        for name, file in files.items():
            if file.pinned:
                message = f"Nothing was deleted: {name} is pinned."
                raise RefusedError(message, "Change what no longer holds with str_replace.")
            if self._changed_by_another(file):  # A model rewrites a file by deleting it first.
                raise RefusedError(
                    "Nothing was deleted: another run has written there since you last looked.",
                    f"View {name}, then delete it if you still mean to.",
                )
        unread = {name: file.text for name, file in files.items() if self._never_shown(file)}
        reply = f"Successfully deleted {path}" + file_text.handed_back(unread)
        return [Removal(file.id, name) for name, file in files.items()], reply

    def _rename(self, writer: "Writer", old: str, new: str) -> _ChangesAndReply:
        files = _existing(writer, old)
        _check_free(writer, new)
        reply = f"Successfully renamed {old} to {new}{self._warn_of_others(files.values())}"
        return [_file(new + at.removeprefix(old), f.text, f.id) for at, f in files.items()], reply

    def _warn_of_others(self, files: Iterable[EntryVersion]) -> str:
        return _ALSO_CHANGED if any(map(self._changed_by_another, files)) else ""

    def _changed_by_another(self, file: EntryVersion) -> bool:
        """Whether another run wrote this version since this one viewed the file, or started."""
        if file.run == self._recorder.run.id or not self._reads_own_files:
            return False
        if file.id in self._viewed:
            return self._viewed[file.id] != file.version
        return file.written > self._recorder.run.started

    def _never_shown(self, file: EntryVersion) -> bool:
        """Whether the model can know the file only from an earlier run, so perhaps not as it is."""
        known = file.run == self._recorder.run.id or file.id in self._viewed
        return self._reads_own_files and not known and file.id not in self._in_prompt


def _existing(writer: "Writer", path: str) -> dict[str, EntryVersion]:
    if found := _files_at(path, writer.keyed_from(path)):
        return found
    raise _absent(path)


def _check_free(writer: "Writer", path: str) -> None:
    """Overwriting could drop what another run has just written."""
    folders = [path[: slash.start()] for slash in re.finditer("/", path)][2:]
    in_use = _files_at(path, writer.keyed_from(path))
    if taken := path if in_use else next(filter(writer.with_key, folders), None):
        advice = "View it and change it with str_replace or insert, or use another path."
        raise RefusedError(f"{taken} already exists.", advice)


def define(agent: Agent, write_set: Memory | None) -> Tool:
    schema = schema_of(
        ["command"],
        command=("string", "What to do."),
        path=("string", "A file or directory in /memories. For all commands but rename."),
        view_range=("array", "view: the first and last line; -1 is the end."),
        file_text=("string", "create: the text of the new file."),
        old_str=("string", "str_replace: text that occurs exactly once."),
        new_str=("string", "str_replace: what takes its place."),
        insert_line=("integer", "insert: the line to insert after; 0 is the start."),
        insert_text=("string", "insert: the text to insert."),
        old_path=("string", "rename: the file or directory to move."),
        new_path=("string", "rename: where it goes."),
    )
    commands = ["view"]
    description = "Your memory as files under /memories. /memories/seeds is read-only."
    if agent.write:
        commands += ["create", "str_replace", "insert", "delete", "rename"]
        description += " Other files are your own notes, kept for later runs."
    schema["properties"]["command"]["enum"] = commands
    schema["properties"]["view_range"]["items"] = {"type": "integer"}
    return Tool("files", description, schema, read_only=not agent.write)


def serve(run: RunCalls, **arguments: Any) -> str:
    return run.file_command(**arguments)
