"""Carry out the steps that were planned for one group, in one transaction."""

from collections.abc import Iterable
from typing import NamedTuple

from spacekit.definitions.memory import Memory
from spacekit.errors import ConflictError
from spacekit.runtime.admin.compaction.result import CompactionChange
from spacekit.runtime.admin.compaction.steps import Step
from spacekit.runtime.entries.changes import Fact, Removal
from spacekit.runtime.entries.duplicates import live_duplicate
from spacekit.runtime.entries.entry import entry_of
from spacekit.runtime.entries.expiry import Retention
from spacekit.runtime.entries.proposing import Queue
from spacekit.runtime.times import to_datetime
from spacekit.runtime.tracing import events
from spacekit.runtime.tracing.recorder import Recorder
from spacekit.store import entries
from spacekit.store.ledger import Ledger
from spacekit.store.rows import Address
from spacekit.store.traces import RunRow


class Planned(NamedTuple):
    addresses: dict[int, Address]
    writers: tuple[str, ...]
    steps: list[Step]

    def changes(self) -> Iterable[CompactionChange]:
        for reason, rows, merged, hold in self.steps:
            before = [entry_of(row, self.addresses[row.overlay]) for row in rows]
            expires = to_datetime(merged.expires) if merged and merged.expires else None
            into, text = (merged.id, merged.text) if merged else (None, None)
            yield CompactionChange(reason, before, into, text, expires, bool(hold))


def carry_out(ledger: Ledger, recorder: Recorder, planned: Planned, memory: Memory | None) -> None:
    overlays, run = ledger.hold(list(planned.addresses.values())), recorder.run
    seen = [row for step in planned.steps for row in step.rows]
    current = entries.current(ledger.tx, [row.id for row in seen])
    if changed := [row for row in seen if current.get(row.id) != row or not row.live(ledger.now)]:
        message = f"Entry {changed[0].id} has been changed or removed since it was read."
        raise ConflictError(message, "Compact again.")
    end_of_wait = Retention(memory.retention_days if memory else None).end(ledger.now, 0)
    for step in planned.steps:
        if step.hold:
            _propose(Queue(ledger, recorder, overlays), run, step, end_of_wait)
    steps = [step for step in planned.steps if not step.hold]
    for _, rows, merged, _ in steps:
        for row in rows:
            name = planned.addresses[row.overlay].memory
            if not merged:
                ledger.remove(row, run.id, "dropped")
                recorder.add(events.MemoryForgotten(name, row.id))
            elif row.id != merged.id:
                ledger.remove(row, run.id, "merged")
                recorder.add(events.MemoryMerged(name, row.id, merged.id))
    for merged in (step.merged for step in steps if step.merged):
        if other := live_duplicate(ledger, overlays, planned.writers, merged):
            message = f"Entry {other.id} already has the text of a merge."
            raise ConflictError(message, "Compact again.")
        new = merged._replace(run=run.id, actor=run.actor)
        row = ledger.append(new, current[merged.id], "merged", merged.position)
        name = planned.addresses[row.overlay].memory
        event = events.MemoryEdited(name, row.id, text=row.text, key=row.key)
        recorder.add(event, events.EntryRefs(row.version))


def _propose(queue: Queue, run: RunRow, step: Step, end_of_wait: int | None) -> None:
    """Where the model dropped an entry that has copies, each copy's removal is proposed."""
    for targets in [step.rows] if step.merged else [[row] for row in step.rows]:
        row = step.merged or targets[0]
        row = row._replace(run=run.id, actor=run.actor, expires=row.expires or end_of_wait)
        change = Fact(row.text, hold=step.hold) if step.merged else Removal(hold=step.hold)
        queue.add(change, row, targets)
