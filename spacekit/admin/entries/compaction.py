"""One call of `compact`: plan each group, then change each in a transaction of its own."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple

from spacekit.admin.entries import listing
from spacekit.admin.entries.compaction_steps import (
    CompactionGroup,
    Grouper,
    ModelPlanner,
    Reason,
    Step,
    merges_of_copies,
    same_wording,
)
from spacekit.core.as_json import AsJson
from spacekit.core.errors import BadAnswerError, ConflictError, ModelError, RefusedError
from spacekit.core.text import count, listed, one_line
from spacekit.core.times import to_datetime
from spacekit.definitions.memory import Memory
from spacekit.definitions.sources.source import NoFiles
from spacekit.runtime.bindings import Renames
from spacekit.runtime.entries.changes import Fact, Removal
from spacekit.runtime.entries.duplicates import live_duplicate
from spacekit.runtime.entries.entry import Entry, entry_of
from spacekit.runtime.entries.expiry import Retention
from spacekit.runtime.entries.writer import ProposalQueue
from spacekit.runtime.input_checks import checked_name
from spacekit.runtime.instance import Instance, log
from spacekit.runtime.tracing import events
from spacekit.runtime.tracing.recorder import Recorder
from spacekit.store import entries, traces
from spacekit.store.database import PAUSE_FOR_WRITERS
from spacekit.store.ledger import Ledger
from spacekit.store.rows import Address
from spacekit.store.traces import RunRow

if TYPE_CHECKING:
    from spacekit.llm import Asker

_GROUPS_BETWEEN_PAUSES = 20


@dataclass(frozen=True)
class CompactionChange(AsJson):
    """Entries that are merged into one, or dropped."""

    reason: Reason
    entries: list[Entry]
    """As they were before."""
    into: str | None
    """The id of the merged entry. It, `text` and `expires` are None where they are dropped."""
    text: str | None
    expires: datetime | None
    held: bool = False
    """Whether it is only proposed, since the memory or `before_write` asks for review."""


@dataclass
class Compacted(AsJson):
    """What a compaction did, or would do."""

    memory: str
    dry_run: bool
    run: str | None = None
    """What to pass to `undo`, once something has been changed."""
    before: int = 0
    """How many live entries were looked at."""
    changes: list[CompactionChange] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)
    """Each change that the model asked for and that broke a rule, with the reason."""
    failures: list[str] = field(default_factory=list)
    """Why entries were left as they are: a bad or late answer, or a change made meanwhile."""
    warnings: list[str] = field(default_factory=list)
    input_tokens: int = 0
    output_tokens: int = 0

    @property
    def after(self) -> int:
        made = (change for change in self.changes if not change.held)
        return self.before - sum(len(change.entries) - bool(change.into) for change in made)

    def as_dict(self) -> dict[str, Any]:
        return super().as_dict() | {"after": self.after}


class _Planned(NamedTuple):
    addresses: dict[int, Address]
    writers: tuple[str, ...]
    steps: list[Step]

    def changes(self) -> Iterable[CompactionChange]:
        for reason, rows, merged, hold in self.steps:
            before = [entry_of(row, self.addresses[row.overlay]) for row in rows]
            expires = to_datetime(merged.expires) if merged and merged.expires else None
            into, text = (merged.id, merged.text) if merged else (None, None)
            yield CompactionChange(reason, before, into, text, expires, bool(hold))


def carry_out(ledger: Ledger, recorder: Recorder, planned: _Planned, memory: Memory | None) -> None:
    """Carry out the steps that were planned for one group, in one transaction."""
    overlays, run = ledger.hold(list(planned.addresses.values())), recorder.run
    seen = [row for step in planned.steps for row in step.rows]
    current = entries.current(ledger.tx, [row.id for row in seen])
    if changed := [row for row in seen if current.get(row.id) != row or not row.live(ledger.now)]:
        message = f"Entry {changed[0].id} has been changed or removed since it was read."
        raise ConflictError(message, "Compact again.")
    end_of_wait = Retention(memory.retention_days if memory else None).end(ledger.now, 0)
    for step in planned.steps:
        if step.hold:
            _propose(ProposalQueue(ledger, recorder, overlays), run, step, end_of_wait)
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


def _propose(queue: ProposalQueue, run: RunRow, step: Step, end_of_wait: int | None) -> None:
    """Where the model dropped an entry that has copies, each copy's removal is proposed."""
    for targets in [step.rows] if step.merged else [[row] for row in step.rows]:
        row = step.merged or targets[0]
        row = row._replace(run=run.id, actor=run.actor, expires=row.expires or end_of_wait)
        change = Fact(row.text, hold=step.hold) if step.merged else Removal(hold=step.hold)
        queue.add(change, row, targets)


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
        self._wanted = listing.selection(instance, memory, context=context)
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
            planner = ModelPlanner(instance, asker, result.memory, self._memory_for_model())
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
                if planner:
                    steps = planner.steps(group.rows, steps, self._grouper.by_context)
                self._add(group, steps)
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
                        carry_out(ledger, recorder, planned, self._renames.memory(result.memory))
                except RefusedError as error:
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
                if result.refused:  # The reasons may quote an entry, and no action's trace does.
                    some = count(len(result.refused), "change")
                    reason = f"A rule or before_write refused {some} that the model asked for."
                    recorder.add(events.MemoryRefused(result.memory, reason))
                recorder.add(events.StoreCompacted(result.memory, *counts, *used))
                traces.finish_run(tx, recorder.run.id, instance.now(), status)

    def _memory_for_model(self) -> Memory | None:
        """Raises unless its `review` and `refuse` are known. A file that is gone has neither."""
        catalog = self._instance.catalog
        if isinstance(catalog.source, NoFiles):
            message = "To compact with a model takes the Space's files, for the memory's rules."
            raise RefusedError(message, "Pass --space.")
        parsed = catalog.parse_memory(self.result.memory)
        return parsed.value() if parsed else self._renames.memory(self.result.memory)

    def _add(self, group: CompactionGroup, steps: list[Step]) -> None:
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
        if unmerged:
            warnings.append(
                f"{count(unmerged, 'copy stays', 'copies stay')} apart, since a merge would lose "
                "metadata."
            )
        for warning in warnings:
            log.warning("%s", one_line(warning))


def _left(id: str) -> str:
    return f"Entry {id} and the others of its writer and context were left as they are."
