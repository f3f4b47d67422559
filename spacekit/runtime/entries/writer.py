"""The one path of a write: it is planned, and then stored with its events or held for review."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from spacekit.core import limits
from spacekit.core.errors import ConflictError, ErasedError, RefusedError
from spacekit.core.ids import new_id
from spacekit.core.text import canonical_json
from spacekit.core.times import to_datetime
from spacekit.runtime.bindings import Binding, live_notebook
from spacekit.runtime.entries.changes import Change, Fact, Removal, reason_to_hold
from spacekit.runtime.entries.entry import (
    Entry,
    EntryVersion,
    Outcome,
    Remembered,
    entry_of,
    metadata_in,
    version_of,
)
from spacekit.runtime.entries.planning import KeyGivenUp, Planner, WritePlan
from spacekit.runtime.entries.warnings import RunWarning, write_warnings
from spacekit.runtime.erasure_records import Erasures
from spacekit.runtime.request import Request
from spacekit.runtime.tracing.events import (
    EntryRefs,
    MemoryEdited,
    MemoryForgotten,
    MemoryHeld,
    MemoryMerged,
    MemoryRemembered,
)
from spacekit.runtime.tracing.recorder import Recorder
from spacekit.store import entries, proposals
from spacekit.store.database import Transaction
from spacekit.store.deleting import erasures
from spacekit.store.ledger import Ledger
from spacekit.store.overlays import Overlay
from spacekit.store.proposals import FACT_FIELDS, ProposalRow
from spacekit.store.rows import Address, Row


class Applied(NamedTuple):
    """The results of the facts and of the removals among some changes, each in their order."""

    remembered: list[Remembered]
    removed: list[Entry]


def keyed_from(tx: Transaction, binding: Binding, prefix: str, now: int) -> list[EntryVersion]:
    """The agent's own live entries whose key starts with `prefix`."""
    found = reversed(binding.overlays(tx, now))
    rows = (row for overlay in found for row in entries.keyed_from(tx, overlay, prefix))
    return [version_of(row) for row in rows if row.agent in binding.writers]


class Writer:
    """One agent's changes to its overlay, which stays locked for the ledger's transaction."""

    def __init__(
        self,
        ledger: Ledger,
        recorder: Recorder,
        request: Request,
        binding: Binding,
        traced_warnings: Collection[RunWarning] = (),
        later_erasures: Erasures | None = None,
    ) -> None:
        """A warning is returned with each write that causes it, but traced only with the first.

        `later_erasures` gathers those since the run began. It writes nothing that they cover.
        """
        self._ledger, self._recorder = ledger, recorder
        self._request, self._binding = request, binding
        self._traced_warnings = traced_warnings
        self._tx, self._memory = ledger.tx, binding.memory.name
        self.warnings: list[RunWarning] = []
        if later_erasures:
            erasures.begin_writing(self._tx, recorder.run.instance, recorder.run.context)
        if notebook := binding.notebook:  # It may have gone since the run started.
            live_notebook(self._tx, notebook.instance, notebook.id, ledger.now, lock=True)
        days = binding.memory.retention_days
        held = ledger.hold(binding.addresses, create=True, retention_days=days)
        self._overlays, self._erasures = {overlay.id: overlay for overlay in held}, later_erasures
        if later_erasures:  # Only now, since the locks may have waited for one.
            self._refuse_if_erased()
            later_erasures.catch_up(self._tx, then=self._refuse_if_erased)
        self._planner = Planner(ledger, self._overlays, request, binding, recorder.run)

    def apply(self, changes: Iterable[Change], expected: Mapping[str, int] = {}) -> Applied:
        """Make the changes in order. One that is refused writes nothing, and ends the call.

        `expected` maps ids to versions. Unless each is a live entry here at that version, nothing
        is changed.
        """
        current = entries.current(self._tx, expected) if expected else {}
        for id, version in expected.items():
            row = current.get(id)
            if not row or not self._planner.is_here(row) or row.version != version:
                message = f"Entry {id} has been changed or removed since it was read."
                raise ConflictError(message, "Read the entries again, then repeat the change.")
        applied = Applied([], [])
        for change in changes:
            change = self._with_reason_to_hold(change)
            if isinstance(change, Fact):
                plan = self.plan(change)
                # What only goes to history reaches no model, so there is nothing to decide.
                waits = change.hold and not plan.is_superseded
                applied.remembered.append(self._propose(plan) if waits else self.carry_out(plan))
            else:
                applied.removed.append(self._remove(change))
        return applied

    def with_key(self, key: str) -> EntryVersion | None:
        """The agent's own live entry that has this key."""
        return version_of(row) if (row := self._planner.same(key, "")) else None

    def keyed_from(self, prefix: str) -> list[EntryVersion]:
        return keyed_from(self._tx, self._binding, prefix, self._ledger.now)

    def clear(self) -> int:
        """Forget every live entry, whoever wrote it. Only a person may ask for this."""
        rows = list(entries.newest(self._tx, list(self._overlays.values())))
        for row in rows:
            self._forget(row)
        return len(rows)

    def plan(self, fact: Fact) -> WritePlan:
        """Check the fact against the rules of the memory and its entries. Nothing is written."""
        plan = self._planner.plan(fact)
        self._refuse_if_erased(fact)
        return plan

    def _refuse_if_erased(self, fact: Fact | None = None) -> None:
        """Without a fact, it asks only whether the run's context, agent or memory was erased."""
        if not self._erasures or self._erasures.is_empty:
            return
        run, places = self._recorder.run, self._binding.places()
        said = [(fact.key, fact.text), (None, fact.text)] if fact else []
        if self._erasures.of_write(places, run.context, run.started, said):
            raise ErasedError(
                "What this run writes was erased after the run began, so nothing was stored.",
                "If the person says it again, remember it in a new run.",
            )

    def carry_out(self, plan: WritePlan) -> Remembered:
        """Write without review: for a person's decision. An agent's changes go through `apply`."""
        fact, outcome, warnings = plan.fact, plan.outcome, list(map(RunWarning, plan.warnings))
        if plan.is_superseded:
            row = self._ledger.supersede(plan.row)
        else:
            row, held = self._store(plan, outcome), self._overlays.values()
            warnings += write_warnings(self._request, self._binding, held, fact, row, plan.replaced)
        first_here = [warning for warning in warnings if warning not in self.warnings]
        self.warnings += first_here
        untraced = [one.text for one in first_here if one not in self._traced_warnings]
        event = MemoryRemembered(
            self._memory, row.id, outcome, untraced, fact.rewritten, text=row.text, key=row.key
        )
        self._recorder.add(event, EntryRefs(row.version))
        replaced = [version_of(old) for old in plan.replaced if old.text != row.text]
        said = [one.text for one in warnings]
        return Remembered(self._entry(row), outcome, tuple(said), tuple(replaced))

    def _store(self, plan: WritePlan, outcome: Outcome) -> Row:
        row, first = plan.row, plan.replaced[0] if plan.replaced else None
        if plan.key_given_up:
            self._take_key_from(plan.key_given_up)
        for other in plan.repeated:
            self._forget(other)
        self._merge_into(row, plan.replaced[1:])
        how = "renewed" if outcome == "duplicate" else "replaced"
        if plan.fact.stated is None:
            position = None
        elif first and first.stated == row.stated > plan.fact.stated:  # Its date has stayed.
            position = first.position
        else:
            position = entries.position_for(self._tx, row.overlay, row.stated)
        return self._ledger.append(row, first, "merged" if plan.replaced[1:] else how, position)

    def _take_key_from(self, entry: KeyGivenUp) -> None:
        row, (keyed, *copies) = entry
        self._merge_into(row, copies)
        how = "merged" if copies else "edited"
        row = self._ledger.append(row, keyed, how, row.position, self._recorder.run.id)
        event = MemoryEdited(self._memory, row.id, text=row.text, key=row.key)
        self._recorder.add(event, EntryRefs(row.version))

    def _merge_into(self, row: Row, parts: list[Row]) -> None:
        for part in parts:
            self._ledger.remove(part, self._recorder.run.id, "merged")
            self._recorder.add(MemoryMerged(self._memory, part.id, row.id))

    def _with_reason_to_hold(self, change: Change) -> Change:
        if self._recorder.run.actor:  # A person needs no review.
            return change
        reason = reason_to_hold(change, self._binding.memory, self._request.review)
        return change._replace(hold=reason) if reason else change

    def _propose(self, plan: WritePlan) -> Remembered:
        fact, warnings = plan.fact, tuple(plan.warnings)
        sets_a_time = (fact.stated is not None and not fact.by_model) or fact.retention_days
        if plan.outcome != "duplicate" or plan.repeated or sets_a_time:
            return Remembered(self._hold(fact, plan.row, plan.replaced), "held", warnings)
        # There is nothing to decide. It is not renewed, which would move it past other entries.
        old = plan.replaced[0]
        event = MemoryRemembered(self._memory, old.id, "duplicate", [], text=old.text, key=old.key)
        self._recorder.add(event, EntryRefs(old.version))
        return Remembered(self._entry(old), "duplicate", warnings)

    def _remove(self, removal: Removal) -> Entry:
        try:
            row = self._planner.to_remove(removal)
        except RefusedError:
            if not (forgotten := self._planner.already_forgotten(removal)):
                raise
            return self._entry(forgotten)
        if removal.hold:
            return self._hold(removal, self._planner.new_row(Fact(row.text), [row], []), [row])
        return self._forget(row, "dropped" if removal.by_compaction else "forgotten")

    def _hold(self, change: Change, row: Row, targets: list[Row]) -> Entry:

        queue = ProposalQueue(self._ledger, self._recorder, self._overlays.values())
        return replace(self._entry(row), id=queue.add(change, row, targets), held=True)

    def _entry(self, row: Row) -> Entry:
        return entry_of(row, self._overlays[row.overlay].address)

    def _forget(self, row: Row, how: str = "forgotten") -> Entry:
        self._ledger.remove(row, self._recorder.run.id, how)
        self._recorder.add(MemoryForgotten(self._memory, row.id))
        return self._entry(row)


def proposed_fact(proposal: ProposalRow) -> dict[str, Any]:
    """As the arguments of `remember`. Both an approval and a reviewer's list take it from here."""
    return {name: getattr(proposal, name) for name in FACT_FIELDS} | {
        "pin": None if proposal.pin is None else bool(proposal.pin),
        "metadata": metadata_in(proposal.metadata) if proposal.metadata else None,
        "stated": to_datetime(proposal.stated),
    }


def held_entry(tx: Transaction, proposal: ProposalRow, address: Address) -> Entry:
    """The proposal as its writer was told of it. A removal has the text that would go."""
    shared = {name: getattr(proposal, name, None) for name in Row._fields}
    targets = entries.versions(tx, proposal.versions).values()
    text = proposal.text or next((target.text for target in targets), "")
    row = Row._make(shared.values())._replace(text=text, pinned=proposal.pin or 0)
    return replace(entry_of(row, address), held=True)


def _stored_fact(fact: Fact, row: Row) -> dict[str, Any]:
    """An inherited retention is spelled out, so that the reviewer sees it."""
    return {name: getattr(fact, name) for name in FACT_FIELDS} | {
        "pin": None if fact.pin is None else int(fact.pin),
        "retention_days": row.retention_days or None,
    }


def changed_target(ledger: Ledger, proposal: ProposalRow) -> str | None:
    """The id of an entry that is no longer as the proposal found it.

    A repeat is no change, unless it gave another retention, or now is the later statement.
    """
    then = entries.versions(ledger.tx, proposal.versions)
    current = entries.current(ledger.tx, [id for id, _ in proposal.versions])
    for id, version in proposal.versions:
        old, new = then.get((id, version)), current.get(id)
        if not (old and new and new.live(ledger.now) and new.content == old.content):
            return id
        is_restated = proposal.text and new.stated > max(old.stated, proposal.stated)
        if (is_restated and new.text != proposal.text) or (
            old.retention_days not in (None, new.retention_days)
        ):
            return id
    return None


class ProposalQueue:
    """The proposals of one overlay, which the ledger holds under each of its names."""

    def __init__(self, ledger: Ledger, recorder: Recorder, overlays: Collection[Overlay]) -> None:
        self._ledger, self._recorder = ledger, recorder
        self._overlays = {overlay.id: overlay for overlay in overlays}

    def add(self, change: Change, row: Row, targets: Sequence[Row]) -> str:
        """Returns the proposal's id. `change.hold` is the reason, and `row` says whose it is."""
        ledger, overlay = self._ledger, self._overlays[row.overlay]
        new = _proposal(change, row, targets, ledger)
        same = proposals.last_in_slot(ledger.tx, new, ledger.now)
        if same and same.text == new.text and not changed_target(ledger, same):
            new = new._replace(id=same.id, entry=same.entry)
        else:
            self._check_queue_limit(overlay.address.memory)
        this_run_has_proposed_it = same and (same.id, same.run) == (new.id, new.run)
        if not this_run_has_proposed_it:
            proposals.add(ledger.tx, new, overlay.address.scope)
            overlay.position = new.position
        event = MemoryHeld(
            memory=overlay.address.memory,
            proposal=new.id,
            targets=[target.id for target in targets],
            removal=new.is_removal,
            rewritten=isinstance(change, Fact) and change.rewritten,
            text=new.text,
            key=new.key,
            reason=new.reason,
        )
        self._recorder.add(event)
        return new.id

    def _check_queue_limit(self, memory: str) -> None:
        waiting = proposals.count_waiting(self._ledger.tx, list(self._overlays), self._ledger.now)
        if waiting >= limits.WAITING_PROPOSALS:
            raise RefusedError(
                f"{waiting:,} proposals for '{memory}' already wait for review, and the limit for "
                f"an overlay is {limits.WAITING_PROPOSALS:,}.",
                "A person must first decide on some: `spacekit review list` shows them.",
            )


def _proposal(change: Change, row: Row, targets: Sequence[Row], ledger: Ledger) -> ProposalRow:
    """A key, a pin or metadata that the writer did not give is the targets' at the approval."""
    id, fact = new_id(), change if isinstance(change, Fact) else None
    proposed: dict[str, Any] = _stored_fact(fact, row) if fact else dict.fromkeys(FACT_FIELDS)
    return ProposalRow(
        id=id,
        run=row.run,
        overlay=row.overlay,
        slot=0,
        entry=targets[0].id if targets else id,
        targets=canonical_json([(target.id, target.version) for target in targets]),
        agent=row.agent,
        stated=row.stated,
        written=ledger.now,
        position=ledger.next_position(),
        expires=row.expires,
        due=row.expires,
        agent_digest=row.agent_digest,
        source_commit=row.source_commit,
        context=row.context,
        actor=row.actor,
        merged_from=row.merged_from if fact else None,
        reason=change.hold or "",
        key_is_id=row.key_is_id,
        **proposed,
    ).with_slot()
