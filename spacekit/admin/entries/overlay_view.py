"""One memory's overlay as one agent has it, for a person to look at and change."""

import json
from collections.abc import Callable

from spacekit.admin.entries.listing import live_entries, selection
from spacekit.core.errors import RefusedError
from spacekit.definitions.agent import Mode, Read
from spacekit.definitions.findings import DefinitionError
from spacekit.runtime.bindings import Bindings, bind, bind_notebook, require_stated_scope
from spacekit.runtime.entries.changes import checked_fact
from spacekit.runtime.entries.entry import Entry, EntryVersion, Remembered, version_of
from spacekit.runtime.entries.metadata import Metadata
from spacekit.runtime.entries.writer import Writer
from spacekit.runtime.input_checks import check_text
from spacekit.runtime.instance import Instance
from spacekit.runtime.prompt.searches import MemorySearch
from spacekit.runtime.recall.hit import RECALL_LIMIT, Hit
from spacekit.runtime.recall.modes import SearchModes
from spacekit.runtime.recall.query import Recall, recall
from spacekit.runtime.request import Request
from spacekit.runtime.tracing.audit import action
from spacekit.store import entries
from spacekit.store.rows import SHARED


class OverlayView:
    """Made by `Space.overlay`. Looking leaves no trace; each change is an action with its actor."""

    def __init__(self, instance: Instance, request: Request, memory: str) -> None:
        self._instance, self._request = instance, request
        found = instance.catalog.memory(memory)
        if found.name not in request.agent.memories:
            message = f"The agent '{request.agent.name}' does not bind '{found.name}'."
            raise RefusedError(message, "Choose an agent that reads or writes it.")
        self._binding = bind(instance.name, request.agent, found, request.scope_context)
        if request.notebook:
            self._binding = bind_notebook(instance, self._binding, request.notebook)

    def describe(self) -> str:
        """Which overlay this is: `instance default, agent support, user 7`."""
        address = self._binding.addresses[0]
        parts = [
            f"instance {address.instance}",
            "all its agents" if address.owner == SHARED else f"agent {address.owner}",
            *(f"{key} {value}" for key, value in json.loads(address.scope).items()),
            address.notebook and f"notebook {address.notebook}",
        ]
        return ", ".join(filter(None, parts))

    def count(self) -> int:
        """How many live entries it has."""
        with self._instance.database.read() as tx:
            return sum(one.live for one in self._binding.overlays(tx, self._instance.now()))

    def entries(
        self, text: str | None = None, limit: int = 100, offset: int = 0, words: str | None = None
    ) -> list[Entry]:
        """Its live entries, newest first. `text` and `words` are those of `EntryQuery`."""
        check_text("The text to find", text or "")
        wanted = selection(self._instance, text=text, words=words)
        wanted = wanted._replace(addresses=self._binding.addresses)
        return live_entries(self._instance, wanted, limit, offset)

    def search(self, query: str, limit: int = RECALL_LIMIT, mode: Mode | None = None) -> list[Hit]:
        """What the agent's `recall` would find in this memory."""
        name = self._binding.memory.name
        only_this = Bindings({name: self._binding}, {}, [])
        matches = recall(
            SearchModes(self._instance),
            self._request.agent,
            only_this,
            Recall(query, limit, mode, name),
        )
        return [match.hit() for match in matches]

    def recall(self, query: str, limit: int = RECALL_LIMIT) -> tuple[list[Hit], dict[str, str]]:
        """Internal: `search`, in the whole read set. Also why any memory had to be left out."""
        request, own = self._request, self._binding
        bindings, left_out = Bindings({own.memory.name: own}, {}, []), {}
        for name in (read.name for read in request.agent.reads if read.name != own.memory.name):
            try:
                memory = self._instance.catalog.bound(request.agent, name).value()
                context = request.scope_context
                bindings.bound[name] = bind(self._instance.name, request.agent, memory, context)
            except (DefinitionError, RefusedError) as error:
                left_out[name] = error.message
        matches = recall(SearchModes(self._instance), request.agent, bindings, Recall(query, limit))
        return [match.hit() for match in matches], left_out

    def corrections(self, id: str) -> list[EntryVersion]:
        """Internal: the later entries that a prompt would show beside this one."""
        instance, name = self._instance, self._binding.memory.name
        with instance.database.read() as tx:
            found = [*map(version_of, entries.current(tx, [id], instance.now()).values())]
        read = self._request.agent.read_of(name) or Read(name)
        search = MemorySearch(SearchModes(instance, wait=False), read, self._binding)
        pinned = [one for one in found if one.pinned]
        return list(search.corrections(pinned, () if pinned else found).get(id, ()))

    def add(
        self,
        text: str,
        key: str | None = None,
        *,
        actor: str | None = None,
        pin: bool | None = None,
        metadata: Metadata | None = None,
        before_replacing: Callable[[str], object] | None = None,
    ) -> Remembered:
        """Remember a fact on the agent's behalf, by the rules of `remember`.

        If another text has the key, `before_replacing` gets it, and can raise to keep it.
        """
        agent, memory = self._request.agent, self._binding.memory.name
        if agent.write != memory:
            message = f"The agent '{agent.name}' does not write to '{memory}'."
            raise RefusedError(message, "Choose an agent that does, or put the fact in the seed.")
        require_stated_scope(self._binding.memory, self._request.context)
        fact = checked_fact(text, key, None, pin, metadata)
        with action(self._instance, actor) as act:
            writer = Writer(act.ledger, act.recorder, self._request, self._binding)
            old = writer.with_key(fact.key) if fact.key else None
            if before_replacing and old and old.text != fact.text:
                before_replacing(old.text)
            return writer.apply([fact]).remembered[0]

    def clear(self, *, actor: str | None = None, expected_count: int | None = None) -> int:
        """Forget every live entry, whoever wrote it. Returns how many. It can be undone.

        `expected_count` is the `count` that the caller saw. With any other, nothing is forgotten.
        """
        with action(self._instance, actor) as act:
            forgotten = Writer(act.ledger, act.recorder, self._request, self._binding).clear()
            if expected_count not in (None, forgotten):  # Raising takes the change back.
                message = "The number of entries has changed, so nothing was forgotten."
                raise RefusedError(message, "Look at them, and clear the overlay again.")
        return forgotten
