"""How a write that must wait for a person joins its overlay's queue."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from spacekit import limits
from spacekit.errors import RefusedError
from spacekit.runtime.entries.changes import Change, Fact
from spacekit.runtime.entries.entry import Entry, entry_of, metadata_in
from spacekit.runtime.ids import new_id
from spacekit.runtime.times import to_datetime
from spacekit.runtime.tracing.events import MemoryHeld
from spacekit.runtime.tracing.recorder import Recorder
from spacekit.store import entries, proposals
from spacekit.store.database import Transaction
from spacekit.store.ledger import Ledger
from spacekit.store.overlays import Overlay
from spacekit.store.proposals import FACT_FIELDS, ProposalRow
from spacekit.store.rows import Address, Row
from spacekit.text import canonical_json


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


class Queue:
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
            self._check_room(overlay.address.memory)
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

    def _check_room(self, memory: str) -> None:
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
