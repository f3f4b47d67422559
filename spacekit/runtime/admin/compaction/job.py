"""One call of `compact`: plan each group, then change each in a transaction of its own."""

import time
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from spacekit.errors import BadAnswerError, ModelError, RefusedError
from spacekit.runtime.admin import listing
from spacekit.runtime.admin.compaction.by_model import ModelPlanner
from spacekit.runtime.admin.compaction.groups import Group, Grouper
from spacekit.runtime.admin.compaction.result import Compacted, CompactionChange
from spacekit.runtime.admin.compaction.steps import Step, merges_of_copies, same_wording
from spacekit.runtime.entries.duplicates import live_duplicate
from spacekit.runtime.entries.entry import entry_of
from spacekit.runtime.entries.writer import ConflictError
from spacekit.runtime.input_checks import checked_name
from spacekit.runtime.instance import Instance, log
from spacekit.runtime.renames import Renames
from spacekit.runtime.times import to_datetime
from spacekit.runtime.tracing import events
from spacekit.runtime.tracing.recorder import Recorder
from spacekit.store import entries, traces
from spacekit.store.database import PAUSE_FOR_WRITERS
from spacekit.store.ledger import Ledger
from spacekit.store.rows import Address
from spacekit.text import count, listed, one_line

if TYPE_CHECKING:
    from spacekit.models.asking import Asker

_GROUPS_BETWEEN_PAUSES = 20


class _Planned(NamedTuple):
    addresses: dict[int, Address]
    writers: tuple[str, ...]
    steps: list[Step]

    def changes(self) -> Iterable[CompactionChange]:
        for reason, rows, merged in self.steps:
            before = [entry_of(row, self.addresses[row.overlay]) for row in rows]
            expires = to_datetime(merged.expires) if merged and merged.expires else None
            into, text = (merged.id, merged.text) if merged else (None, None)
            yield CompactionChange(reason, before, into, text, expires)


class Compaction:
    def __init__(
        self,
        instance: Instance,
        memory: str,
        context: listing.Context,
        ignore: Iterable[str] | str,
        asker: "Asker | None",
    ) -> None:
        self._instance, self._asker = instance, asker
        self._wanted = listing.selection(instance, memory, None, context)
        if not self._wanted.memories:
            raise RefusedError("compact needs a memory.", "Pass its name.")
        keys = [ignore] if isinstance(ignore, str) else ignore
        ignored = {checked_name("A key to ignore", key) for key in keys}
        self._renames = Renames(instance.catalog)
        self._grouper = Grouper(instance, self._renames, self._wanted, ignored)
        self._planned: list[_Planned] = []
        self.result = Compacted(self._wanted.memories[0], dry_run=True)

    def plan(self) -> None:
        """It writes nothing, and holds no transaction while a model is asked."""
        instance, result, asker, planner = self._instance, self.result, self._asker, None
        if asker:
            memory = self._renames.memory(result.memory)
            planner = ModelPlanner(asker, result.memory, memory, instance.now())
        unmerged, model_is_gone = 0, False
        for group in self._grouper.groups():
            result.before += len(group.rows)
            if model_is_gone:
                continue
            sets_of_copies = same_wording(group.rows)
            steps = list(merges_of_copies(sets_of_copies))
            unmerged += sum(len(copies) - 1 for copies in sets_of_copies)
            unmerged -= sum(len(step.rows) - 1 for step in steps)
            try:
                self._add(group, planner.steps(group.rows, steps) if planner else steps)
            except BadAnswerError as error:
                self._fail(f"{_left(group.rows[0].id)} {error}")
            except ModelError as error:  # The other groups would wait and fail alike.
                self._fail(f"The compaction stopped at entry {group.rows[0].id}. {error}")
                model_is_gone = True
        if not result.before:
            instance.catalog.memory(result.memory)  # Raises for a name that means nothing.
        if planner and asker:
            result.refused = planner.refused
            result.input_tokens, result.output_tokens = asker.input_tokens, asker.output_tokens
        self._add_warnings(unmerged)

    def apply(self, actor: str) -> None:
        """All groups' changes are one action, which `undo` takes back."""
        instance, result = self._instance, self.result
        result.dry_run, result.changes = False, []
        if not (self._planned or self._asker):
            return
        recorder, status = Recorder(instance, actor=actor), "failed"
        try:
            for number, planned in enumerate(self._planned, 1):
                try:
                    with recorder.transaction() as tx, Ledger(tx, instance.now()) as ledger:
                        _carry_out(ledger, recorder, planned)
                except ConflictError as error:
                    self._fail(f"{_left(planned.steps[0].rows[0].id)} {error}")
                else:
                    result.changes += planned.changes()
                    result.run = recorder.run.id
                if not number % _GROUPS_BETWEEN_PAUSES:
                    time.sleep(PAUSE_FOR_WRITERS)
            status = "ok"
        finally:  # What an interrupted job has changed stays, and can be undone.
            counts = result.before, result.after, len(result.failures)
            model = self._asker.name if self._asker else None
            used = model, result.input_tokens, result.output_tokens
            with recorder.transaction() as tx:
                recorder.add(events.StoreCompacted(result.memory, *counts, *used))
                traces.finish_run(tx, recorder.run.id, instance.now(), status)

    def _add(self, group: Group, steps: list[Step]) -> None:
        if steps:
            self._planned.append(planned := _Planned(group.addresses, group.writers, steps))
            self.result.changes += planned.changes()

    def _fail(self, failure: str) -> None:
        self.result.failures.append(failure)
        log.warning("%s", one_line(failure))

    def _add_warnings(self, unmerged: int) -> None:
        warnings, grouper = self.result.warnings, self._grouper
        if keys := sorted(grouper.dividing_keys if self._asker else grouper.keys_dividing_copies):
            warnings.append(
                f"Some entries stay apart because their contexts differ in: {listed(keys)}. If a "
                "key does not tell people apart, pass it to --ignore."
            )
        if sooner := sum(map(_expires_sooner, self.result.changes)):
            warnings.append(
                f"{count(sooner, 'merged entry expires', 'merged entries expire')} sooner than one "
                "of its parts would have, since a merge never lengthens retention."
            )
        if unmerged:
            warnings.append(
                f"{count(unmerged, 'copy stays', 'copies stay')} apart, since a merge would lose "
                "metadata or make a pinned entry expire sooner."
            )
        for warning in warnings:
            log.warning("%s", one_line(warning))


def _expires_sooner(change: CompactionChange) -> bool:
    end = change.expires
    return bool(end and any(not part.expires or part.expires > end for part in change.entries))


def _left(id: str) -> str:
    return f"Entry {id} and the others of its writer and context were left as they are."


def _carry_out(ledger: Ledger, recorder: Recorder, planned: _Planned) -> None:
    held, run = ledger.hold(list(planned.addresses.values())), recorder.run
    seen = [row for step in planned.steps for row in step.rows]
    current = entries.current(ledger.tx, [row.id for row in seen])
    if changed := [row for row in seen if current.get(row.id) != row or not row.live(ledger.now)]:
        message = f"Entry {changed[0].id} has been changed or removed since it was read."
        raise ConflictError(message, "Compact again.")
    for _, rows, merged in planned.steps:
        for row in rows:
            memory = planned.addresses[row.overlay].memory
            if not merged:
                ledger.remove(row, run.id, "forgotten")
                recorder.add(events.MemoryForgotten(memory, row.id))
            elif row.id != merged.id:
                ledger.remove(row, run.id, "merged")
                recorder.add(events.MemoryMerged(memory, row.id, merged.id))
    for merged in (step.merged for step in planned.steps if step.merged):
        if other := live_duplicate(ledger, held, planned.writers, merged):
            message = f"Entry {other.id} already has the text of a merge."
            raise ConflictError(message, "Compact again.")
        new = merged._replace(run=run.id, actor=run.actor)
        row = ledger.append(new, current[merged.id], "merged", merged.position)
        memory = planned.addresses[row.overlay].memory
        event = events.MemoryEdited(memory, row.id, text=row.text, key=row.key)
        recorder.add(event, events.EntryRefs(row.version))
