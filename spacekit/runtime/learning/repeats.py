"""Tell a call of `learn` that is sent again, since a model would word its facts anew.

A call leaves a digest in the trace, of what it asked and of the caller's entries afterwards. A
later call with the same digest has nothing to add. Once the entries have changed, the same words
may be news again, and the model is asked.
"""

import json
from collections.abc import Sequence

from spacekit.runtime.bindings import Binding
from spacekit.runtime.entries.entry import Entry, entry_of
from spacekit.runtime.entries.proposing import held_entry
from spacekit.runtime.instance import Instance
from spacekit.runtime.learning.messages import Said
from spacekit.runtime.learning.result import Learned
from spacekit.runtime.request import Request
from spacekit.runtime.times import DAY
from spacekit.runtime.tracing.events import MemoryLearned, MemoryRefused
from spacekit.store import context_index, entries, proposals, traces
from spacekit.store.database import Transaction
from spacekit.store.listing import Selection, digest_of_writes
from spacekit.text import digest

_REMEMBERED_DAYS = 1


class Repeats:
    def __init__(
        self,
        instance: Instance,
        request: Request,
        binding: Binding,
        model: str,
        pieces: Sequence[Sequence[Said]],
    ) -> None:
        self._instance, self._request, self._binding = instance, request, binding
        files = request.agent.digest, binding.memory.digest
        asked = model, files, binding.addresses[0], request.context, request.review, pieces
        self._asked = digest(json.dumps(asked, default=str, sort_keys=True))
        self._own = Selection(
            instance.name, (), binding.writers, request.context, binding.addresses, exact=True
        )

    def digest(self, tx: Transaction) -> str:
        written = digest_of_writes(tx, self._own, self._instance.now())
        return digest(f"{self._asked} {written}")

    def earlier_result(self, tx: Transaction) -> Learned | None:
        """If the call repeats one: the entries which that wrote, its proposals and refusals."""
        own, now = self._own, self._instance.now()
        runs = context_index.owned_by(tx, "runs", own.instance, own.agents, own.context)
        runs.add("started > ?", now - _REMEMBERED_DAYS * DAY)
        if not (run := traces.run_with(tx, runs, MemoryLearned.type, self.digest(tx))):
            return None
        stored = traces.events_of(tx, run)
        events = [json.loads(event.data) for event in stored]
        refusals = (json.loads(one.data) for one in stored if one.type == MemoryRefused.type)
        homes = {overlay.id: overlay.address for overlay in self._binding.overlays(tx, now)}
        written = entries.current(tx, {one["entry"] for one in events if "entry" in one}, now)
        ids = {one["proposal"] for one in events if "proposal" in one}
        held: list[Entry] = [
            held_entry(tx, row, homes[row.overlay])
            for row in proposals.with_ids(tx, ids, run, now=now)
            if row.waits(now)
        ]
        in_order = sorted(written.values(), key=lambda row: row.position)
        return Learned(
            duplicates=[entry_of(r, homes[r.overlay]) for r in in_order],
            refused=[one["reason"] for one in refusals],
            held=held,
        )
