"""Which overlays an agent sees and writes, given its instance and context.

Entries stay stored under the names of their time. Match those to the files as they are now.
"""

from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

from spacekit.core import personal_data
from spacekit.core.errors import ForbiddenError, NotFoundError, RefusedError
from spacekit.core.ids import is_id
from spacekit.core.text import canonical_json, listed, one_line
from spacekit.core.times import iso, to_datetime
from spacekit.definitions.agent import Agent
from spacekit.definitions.catalog import Catalog, Parsed, given_name
from spacekit.definitions.findings import DefinitionError, Finding, errors
from spacekit.definitions.memory import Memory
from spacekit.definitions.names import AGENT, MEMORY, SESSION, FileKind
from spacekit.runtime.instance import Instance, log
from spacekit.runtime.request import Request
from spacekit.store import notebooks
from spacekit.store.database import Transaction
from spacekit.store.notebooks import NotebookRow
from spacekit.store.overlays import Overlay, find_counted
from spacekit.store.rows import SHARED, Address


class Binding(NamedTuple):
    """One memory as one run has it."""

    memory: Memory
    addresses: tuple[Address, ...]
    """New entries go to the first. The others hold entries from before a rename."""
    writers: tuple[str, ...]
    """The agent's name, then its earlier names."""
    notebook: NotebookRow | None = None

    def places(self) -> list[tuple[Address, str]]:
        """Each address with each of the writer's names."""
        return [(address, writer) for address in self.addresses for writer in self.writers]

    def overlays(self, tx: Transaction, now: int) -> list[Overlay]:
        """Those that exist, counted as a run sees them."""
        return find_counted(tx, self.addresses, now, self.memory.retention_days)


class Bindings(NamedTuple):
    bound: dict[str, Binding]
    failed: dict[str, DefinitionError]
    """The memories that are missing or have errors."""
    warnings: list[Finding]
    """The warnings about the memories' files."""
    written: str | None = None
    """The name of the write set."""

    def redact(self, text: str) -> str:
        """`text` without credentials, and without the personal data that a memory here refuses.

        The write set decides on card numbers by default, since it is the one that may keep them.
        """
        memories = [binding.memory for binding in self.bound.values()]
        deciding = [memory for memory in memories if memory.name == self.written] or memories
        is_off = deciding and all(memory.refuses_nothing for memory in deciding)
        default = () if is_off else personal_data.BY_DEFAULT
        listed_kinds = (kind for memory in memories for kind in memory.refuse)
        return personal_data.redact(text, {*default, *listed_kinds})

    def require(self, agent: Agent) -> None:
        """Raise unless every memory that failed is an optional one."""
        if required := [self.failed[name] for name in self.failed if not is_optional(agent, name)]:
            raise DefinitionError(found for error in required for found in error.findings)


def is_optional(agent: Agent, memory: str) -> bool:
    read = agent.read_of(memory)
    return bool(read and read.optional)


def bind_all(instance: Instance, request: Request) -> Bindings:
    """Load the agent's memories. Raises if the context does not fit their scopes."""
    agent, context = request.agent, request.scope_context
    bindings = Bindings({}, {}, [], agent.write)
    for name in agent.memories:
        try:
            parsed = instance.catalog.bound(agent, name)
            memory = parsed.value()
        except DefinitionError as error:
            bindings.failed[name] = error
        else:
            bindings.warnings.extend(parsed.findings)
            bindings.bound[name] = bind(instance.name, agent, memory, context)
    if written := bindings.bound.get(agent.write or ""):
        require_stated_scope(written.memory, request.context)
    if request.notebook and (usual := bindings.bound.get(write_target(agent))):
        bindings.bound[usual.memory.name] = bind_notebook(instance, usual, request.notebook)
    return bindings


def require_stated_scope(memory: Memory, context: Mapping[str, str]) -> None:
    """A context tells callers apart, so their writes are pooled only if the author has said so."""
    if memory.scope is None and (keys := [key for key in context if key != SESSION]):
        raise RefusedError(
            f"The context has {listed(keys)}, but the memory '{memory.name}' has no scope, so one "
            "caller's entries would reach all others.",
            f"In {memory.path}, set `scope: {keys[0] if len(keys) == 1 else 'KEY'}` to keep "
            "callers apart, or `scope: []` if all callers are meant to share.",
        )


def write_target(agent: Agent) -> str:
    if agent.write is None:
        raise RefusedError(
            f"The agent '{agent.name}' has no write set.",
            f"Name a memory under `memory: write:` in {agent.path}.",
        )
    return agent.write


def require_notebook(tx: Transaction, instance: str, id: str, *, lock: bool = False) -> NotebookRow:
    if is_id(id) and (notebook := notebooks.get(tx, instance, id, lock=lock)):
        return notebook
    raise NotFoundError(
        f"The instance '{instance}' has no notebook with that id.",
        "It may have expired or been deleted. `spacekit notebook list` shows the live ones.",
    )


def live_notebook(
    tx: Transaction, instance: str, id: str, now: int, *, lock: bool = False
) -> NotebookRow:
    notebook = require_notebook(tx, instance, id, lock=lock)
    if notebook.expires <= now:
        message = f"The notebook {id} expired at {iso(to_datetime(notebook.expires))}."
        raise RefusedError(message, "Make another with `spacekit notebook create`.")
    return notebook


def bind_notebook(instance: Instance, usual: Binding, id: str) -> Binding:
    with instance.database.read() as tx:
        notebook = live_notebook(tx, instance.name, id, instance.now())
    same = {
        "agent": notebook.agent in usual.writers,
        "memory": notebook.memory in usual.memory.names,
        "scope value": notebook.scope == usual.addresses[0].scope,
    }
    if part := next((part for part in same if not same[part]), None):
        message = f"The notebook {notebook.id} belongs to another {part}."
        raise ForbiddenError(message, f"Use it with the {part} that it was created for.")
    return usual._replace(addresses=(notebook.address,), notebook=notebook)


def bind(instance: str, agent: Agent, memory: Memory, context: Mapping[str, str]) -> Binding:
    scope = canonical_json(scope_values(memory, context))
    owners = (SHARED,) if memory.shared else agent.names
    addresses = (Address(instance, name, owner, scope) for name in memory.names for owner in owners)
    return Binding(memory, tuple(addresses), agent.names)


def scope_values(memory: Memory, context: Mapping[str, str]) -> dict[str, str]:
    keys = memory.scope or ()
    if missing := [key for key in keys if key not in context]:
        pairs = [key for key in missing if key != SESSION]
        options = [f"--context {key}=VALUE" for key in pairs]
        example = ", ".join(f'"{key}": ...' for key in pairs)
        arguments = [f"context={{{example}}}"] if pairs else []
        if SESSION in missing:
            options, arguments = [*options, "--session ID"], [*arguments, "session=..."]
        raise RefusedError(
            f"The memory '{memory.name}' is kept apart by {' and '.join(keys)}, and no value was "
            f"given for {' or '.join(missing)}.",
            f"Pass {' '.join(options)}, or {', '.join(arguments)} in Python.",
        )
    return {key: context[key] for key in keys}


def names_to_match(catalog: Catalog, kind: FileKind, written: str | None) -> tuple[str, ...]:
    """What a filter by memory or agent stands for: that name, and its file's earlier names."""
    if written is None:
        return ()
    name = given_name(kind, written)
    parsed = parse_file(catalog, kind, name)
    _warn_if_unreadable(kind, name, parsed)
    return parsed.draft.names if parsed and parsed.draft else (name,)  # The file may be gone.


def require_known_names(catalog: Catalog, kind: FileKind, written: str | None) -> None:
    """For a job that must not miss what is stored under an earlier name."""
    if written is None:
        return
    name = given_name(kind, written)
    if (parsed := parse_file(catalog, kind, name)) and parsed.hides_earlier_names():
        problem = errors(parsed.findings)[0]
        raise RefusedError(
            f"The earlier names of the {kind.noun} '{name}' are unknown, because its file has an "
            f"error. Nothing was changed. {problem}",
            "Mend the file, then try again.",
        )


def parse_file(catalog: Catalog, kind: FileKind, name: str) -> Parsed[Any] | None:
    return catalog.parse_memory(name) if kind == MEMORY else catalog.parse_agent(name)


def _warn_if_unreadable(kind: FileKind, name: str, parsed: Parsed[Any] | None) -> None:
    if parsed and parsed.hides_earlier_names():
        log.warning(
            "%s has errors, so what is stored under its earlier names, if it has any, is not "
            "taken into account. `spacekit validate` shows them.",
            one_line(kind.path(name)),
        )


class Renames:
    """Make one for each job. It reads a file once, and all files only for a name that none has.

    That can be slow, so ask it before a write transaction where the names are known by then.
    """

    def __init__(self, catalog: Catalog) -> None:
        from spacekit.definitions.canvas import Canvas  # No run needs it.

        self._catalog = catalog
        self._files: dict[tuple[FileKind, str], Any] = {}
        self.read_all_files = cache(lambda: Canvas.load(catalog))

    def memory(self, stored: str) -> Memory | None:
        found: Memory | None = self._once_named(MEMORY, stored)
        return found

    def valid_memory(self, stored: str) -> Memory | None:
        """None also for a file with errors, whose settings may not be what the author meant."""
        memory = self.memory(stored)
        parsed = self._catalog.parse_memory(memory.name) if memory else None
        return None if not parsed or errors(parsed.findings) else memory

    def retention_days(self, stored: str) -> int | None:
        return memory.retention_days if (memory := self.memory(stored)) else None

    def agent(self, stored: str) -> Agent | None:
        found: Agent | None = self._once_named(AGENT, stored)
        return found

    def _once_named(self, kind: FileKind, stored: str) -> Any:
        if (kind, stored) not in self._files:
            self._files[kind, stored] = self._look_up(kind, stored)
        return self._files[kind, stored]

    def _look_up(self, kind: FileKind, stored: str) -> Any:
        if parsed := parse_file(self._catalog, kind, stored):
            _warn_if_unreadable(kind, stored, parsed)
            return parsed.draft
        canvas = self.read_all_files()
        once_named = canvas.memory_once_named if kind == MEMORY else canvas.agent_once_named
        if not (found := once_named(stored)):  # Any unreadable file could be the one.
            for name, file in (
                canvas.memory_files if kind == MEMORY else canvas.agent_files
            ).items():
                _warn_if_unreadable(kind, name, file)
        return found

    def writers(self, stored: str) -> tuple[str, ...]:
        """All the names that an agent has had."""
        return agent.names if stored != SHARED and (agent := self.agent(stored)) else (stored,)

    def addresses(self, address: Address) -> list[Address]:
        """The overlays that a run takes for one. The given one is among them."""
        memory, owners = self.memory(address.memory), self.writers(address.owner)
        names = memory.names if memory else (address.memory,)
        return [address._replace(memory=name, owner=owner) for name in names for owner in owners]
