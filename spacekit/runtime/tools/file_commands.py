"""The `files` tool: memory as files under /memories. Nothing here touches the disk.

Seeds are read-only files. The model's own files are entries whose key is their path.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from spacekit import limits
from spacekit.credentials import redact
from spacekit.definitions.agent import Agent
from spacekit.errors import RefusedError
from spacekit.runtime.bindings import Bindings
from spacekit.runtime.entries.write_set import WriteSet
from spacekit.runtime.entries.writer import Writer, checked_fact
from spacekit.runtime.input_checks import checked_name
from spacekit.runtime.instance import Instance
from spacekit.runtime.tools import file_text
from spacekit.runtime.tools.file_text import ROOT
from spacekit.runtime.tracing.recorder import Recorder
from spacekit.store import entries, overlays
from spacekit.store.database import Transaction
from spacekit.store.rows import Row

SEEDS = f"{ROOT}/seeds"
NEEDS = {
    "view": ("path",),
    "create": ("path",),
    "str_replace": ("path", "old_str"),
    "insert": ("path", "insert_line", "insert_text"),
    "delete": ("path",),
    "rename": ("old_path", "new_path"),
}
_ALSO_CHANGED = "\nAnother run has also written there since you last looked. View it again."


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


class Files:
    """Each edit reads and writes in one transaction, so it builds on any other run's."""

    def __init__(
        self,
        instance: Instance,
        agent: Agent,
        bindings: Bindings,
        recorder: Recorder,
        write_set: Callable[[], WriteSet],
    ) -> None:
        self._instance, self._agent, self._bound = instance, agent, bindings.bound
        self._recorder, self._write_set = recorder, write_set
        self.warnings: list[str] = []

    def call(self, command: str, **given: Any) -> str:
        if command not in NEEDS:
            raise RefusedError("There is no such command.", f"Use one of: {', '.join(NEEDS)}.")
        if missing := [name for name in NEEDS[command] if name not in given]:
            advice = f"Call it again with {', '.join(NEEDS[command])}."
            raise RefusedError(f"{command} needs `{missing[0]}`.", advice)
        path = checked_path(given[NEEDS[command][0]])
        match command:
            case "view":
                return self._view(path, given.get("view_range"))
            case "create":
                return self._create(path, given.get("file_text", ""))
            case "str_replace":
                if "new_str" not in given and given.keys() & {"file_text", "insert_text"}:
                    advice = "Without it, `old_str` would only be removed."
                    raise RefusedError("str_replace takes the new text as `new_str`.", advice)
                old, new = given["old_str"], given.get("new_str", "")
                return self._edit(path, lambda text: file_text.replaced(text, old, new))
            case "insert":
                line, added = given["insert_line"], given["insert_text"]
                return self._edit(path, lambda text: file_text.inserted(text, line, added))
            case "delete":
                return self._delete(path)
            case _:
                return self._rename(path, checked_path(given["new_path"]))

    def _view(self, path: str, lines: list[int] | None) -> str:
        reads = [self._bound[read.name] for read in self._agent.reads if read.name in self._bound]
        seeds = {f"{SEEDS}/{binding.memory.name}.md": binding.memory for binding in reads}
        own: dict[str, Row] = {}
        if self._reads_own_files:
            with self._instance.database.read() as tx:
                own = self._own(tx, path)
        hits: list[dict[str, Any]] = []
        if path in seeds:
            text, name = file_text.numbered(path, seeds[path].seed, lines), seeds[path].name
            hits.append({"id": name, "memory": name, "source": "seed"})
        elif path in own:
            row = own[path]
            text = file_text.numbered(path, row.text, lines)
            hit = {"id": row.id, "memory": self._agent.write, "source": "runtime"}
            hits.append(hit | {"version": row.version})
        else:
            sizes = {
                name: len(memory.seed) for name, memory in seeds.items() if _within(name, path)
            }
            sizes |= {name: len(row.text) for name, row in own.items()}
            if not sizes and path != ROOT:
                raise _absent(path)
            text = file_text.listing(path, sizes)
        # The path is the key of an entry that may be erased, so only a seed's is kept.
        query = redact(path) if path == ROOT or _within(path, SEEDS) else None
        fields = {"query": query, "memory": None, "mode": "files"}
        self._recorder.record(
            "memory.recalled", fields | {"hits": [h | {"score": 0} for h in hits]}
        )
        return text

    def _create(self, path: str, text: str) -> str:
        with self._changing(path) as writer:
            self._check_free(writer, path)
            self._keep(writer, text, path)
        return f"File created successfully at: {path}"

    def _edit(self, path: str, change: Callable[[str], str]) -> str:
        with self._changing(path) as writer:
            if not self._reads_own_files:
                message = (
                    f"'{self._agent.write}' is not in your read set, so you cannot edit files."
                )
                raise RefusedError(message, "Create a new file instead.")
            if not (row := writer.same(path)):
                raise _absent(path)
            self._keep(writer, change(row.text + "\n"), path)
        return f"The file {path} has been edited." + _ALSO_CHANGED * self._is_unseen(row)

    def _delete(self, path: str) -> str:
        with self._changing(path) as writer:
            deleted = self._existing(writer, path)
            for name, row in deleted.items():
                if self._is_unseen(row):  # Deleting and creating is how a model rewrites a file.
                    raise RefusedError(
                        "Nothing was deleted: another run has written there since you last looked.",
                        f"View {name}, then delete it if you still mean to.",
                    )
                self._write_set().forget(writer, row)
        unread = {name: row.text for name, row in deleted.items() if self._is_unread(row)}
        return f"Successfully deleted {path}" + file_text.handed_back(unread)

    def _rename(self, old: str, new: str) -> str:
        with self._changing(old, new) as writer:
            moved = self._existing(writer, old)
            self._check_free(writer, new)
            for path, row in moved.items():
                self._keep(writer, row.text, new + path.removeprefix(old), row.id)
        unseen = any(map(self._is_unseen, moved.values()))
        return f"Successfully renamed {old} to {new}" + _ALSO_CHANGED * unseen

    def _is_unseen(self, row: Row) -> bool:
        """Whether another run wrote this version after this one viewed the file, or started."""
        run = self._recorder.run
        if row.run == run.id or not self._reads_own_files:
            return False
        viewed = self._viewed(row)
        return viewed[-1] != row.version if viewed else row.written > run.started

    def _is_unread(self, row: Row) -> bool:
        """Whether the model can know the file only from an earlier run, so perhaps not as it is."""
        if row.run == self._recorder.run.id or not self._reads_own_files or self._viewed(row):
            return False
        started, *events = self._recorder.events
        shown = (event["entries"] for event in events if event["type"] == "memory.read")
        # A session's prompt shows the file as it was when the session began.
        return bool(started["session"]) or not any(row.id in ids for ids in shown)

    def _viewed(self, row: Row) -> list[int]:
        """The versions of the file that this run has viewed."""
        return [
            hit["version"]
            for event in self._recorder.events
            if event.get("mode") == "files"
            for hit in event["hits"]
            if hit["id"] == row.id and hit["source"] == "runtime"
        ]

    @property
    def _reads_own_files(self) -> bool:
        return self._agent.write in self._bound and bool(self._agent.read_of(self._agent.write))

    @contextmanager
    def _changing(self, *paths: str) -> Iterator[Writer]:
        for path in paths:
            if path == ROOT or _within(path, SEEDS):
                advice = f"Keep your notes in a file of your own, such as {ROOT}/notes.md."
                raise RefusedError(f"{path} is read-only.", advice)
        with self._write_set().writer() as writer:
            yield writer

    def _own(self, tx: Transaction, path: str) -> dict[str, Row]:
        """The agent's file at `path`, or those below it."""
        binding = self._bound[self._agent.write or ""]
        return {
            row.key: row
            for overlay in reversed(overlays.find(tx, binding.addresses))
            for row in entries.keyed_from(tx, overlay.id, path, self._instance.now())
            if row.key and row.agent in binding.writers
            if _within(row.key, path) and not _within(row.key, SEEDS)
        }

    def _existing(self, writer: Writer, path: str) -> dict[str, Row]:
        if found := self._own(writer.ledger.tx, path):
            return found
        raise _absent(path)

    def _check_free(self, writer: Writer, path: str) -> None:
        """Overwriting could drop what another run has just written."""
        folders = [path[: slash.start()] for slash in re.finditer("/", path)][2:]
        taken = (
            path if self._own(writer.ledger.tx, path) else next(filter(writer.same, folders), None)
        )
        if taken:
            advice = "View it and change it with str_replace or insert, or use another path."
            raise RefusedError(f"{taken} already exists.", advice)

    def _keep(self, writer: Writer, text: str, path: str, replaces: str | None = None) -> None:
        if not text.strip():
            advice = "Give it some text (`file_text` in create), or remove it with delete."
            raise RefusedError("A file cannot be empty.", advice)
        self.warnings += (
            self._write_set().remember(writer, checked_fact(text, path, replaces)).warnings
        )
