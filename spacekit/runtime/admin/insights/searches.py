"""Go through traces for what was asked of one memory, and what came back."""

import json
from collections.abc import Sequence
from contextlib import suppress

from msgspec.json import decode

from spacekit.definitions.agent import MODES, Read
from spacekit.definitions.findings import FileError
from spacekit.definitions.memory import Memory
from spacekit.definitions.names import MEMORY
from spacekit.runtime.admin.insights.tally import Tally
from spacekit.runtime.prompt.memory_search import weighted_inputs
from spacekit.runtime.renames import Renames
from spacekit.runtime.tracing.events import MemoryRead, MemoryRecalled, RunStarted, TracedHit
from spacekit.store.traces import EventRow, RunRow
from spacekit.text import canonical_json

EVENT_TYPES = (RunStarted.type, MemoryRead.type, MemoryRecalled.type)


class Searches:
    def __init__(self, memory: Memory, renames: Renames, keep_sources: bool) -> None:
        self._memory, self._renames = memory, renames
        self.count = self.shown_whole = self.unplaced_hits = 0
        self.missed = Tally[EventRow](keep_sources)
        self.returned: set[str] = set()
        """The fingerprints of passages."""

    def add(self, run: RunRow, events: Sequence[EventRow]) -> None:
        """Take in one run's events of the `EVENT_TYPES`."""
        reads = [(e, decode(e.data, type=MemoryRead)) for e in events if e.type == MemoryRead.type]
        own = [(row, read) for row, read in reads if read.memory in self._memory.names]
        for row, read in own:
            self._add_read(run, row, read, events[0])
        # A run without a prompt has not traced its read set, so the agent's file stands in.
        in_read_set = bool(own if reads else self._read_of(run))
        answered = set[str | None]()
        for row in (row for row in events if row.type == MemoryRecalled.type):
            recall = decode(row.data, type=MemoryRecalled)
            if not self._searched_here(recall, in_read_set):
                continue
            self._add_search(recall.hits)
            if recall.hits:
                answered.add(recall.query)
            elif recall.query and recall.query not in answered:  # Else it is past the last page.
                self._add_miss(run, row, recall.query)

    def _add_read(self, run: RunRow, row: EventRow, read: MemoryRead, start: EventRow) -> None:
        if read.load in ("full", "auto"):
            self.shown_whole += read.digest == self._memory.digest
        elif read.load == "relevant" and (read.hits or not read.notice):
            self._add_search(read.hits or ())
        elif read.load == "follow-up" and read.hits:
            self._add_search(read.hits)
        elif read.load == "relevant" and (asked := self._matched_inputs(run, start)):
            self._add_search(())
            self._add_miss(run, row, asked)

    def _matched_inputs(self, run: RunRow, start: EventRow) -> str:
        inputs: dict[str, str] = json.loads(start.data).get("inputs", {})
        agent, read = self._renames.agent(run.agent or ""), self._read_of(run)
        if agent and read:
            return " ".join(text for text, _ in weighted_inputs(agent, read, inputs))
        return " ".join(inputs.values())

    def _read_of(self, run: RunRow) -> Read | None:
        agent = self._renames.agent(run.agent or "")
        return agent.read_of(self._memory.name) if agent else None

    def _searched_here(self, recall: MemoryRecalled, in_read_set: bool) -> bool:
        if recall.mode not in (None, *MODES):  # A look by key, for similar entries or at a file.
            return False
        if recall.memory:
            with suppress(FileError):
                return MEMORY.name(str(recall.memory)) in self._memory.names
        return in_read_set or any(hit.memory in self._memory.names for hit in recall.hits)

    def _add_search(self, hits: Sequence[TracedHit]) -> None:
        self.count += 1
        for hit in hits:
            if hit.source == "seed" and hit.memory in self._memory.names:
                if hit.passage:
                    self.returned.add(hit.passage)
                else:
                    self.unplaced_hits += 1

    def _add_miss(self, run: RunRow, row: EventRow, query: str) -> None:
        if (
            query.strip() and not run.erased
        ):  # An erased run that is still open has its later words.
            context = json.loads(run.context)
            scope = canonical_json([context.get(key) for key in self._memory.scope or ()])
            self.missed.add(query, scope, context, row)
