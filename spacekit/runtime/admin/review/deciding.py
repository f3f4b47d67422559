"""Approve or reject one proposal. Its overlay is locked, so it gets only one decision."""

from spacekit.errors import RefusedError
from spacekit.personal_data import BY_DEFAULT
from spacekit.runtime.admin.review.lookup import require_no_conflict, waiting, writer_of
from spacekit.runtime.admin.review.proposal import Decision
from spacekit.runtime.entries.changes import Removal, checked_fact, checked_text
from spacekit.runtime.entries.entry import Entry
from spacekit.runtime.entries.expiry import FOR_GOOD, lasting_as_the_longest
from spacekit.runtime.entries.proposing import proposed_fact
from spacekit.runtime.entries.remembered import Remembered
from spacekit.runtime.entries.writer import Writer
from spacekit.runtime.input_checks import checked_reason
from spacekit.runtime.instance import Instance
from spacekit.runtime.renames import Renames
from spacekit.runtime.tracing.audit import Action, action
from spacekit.runtime.tracing.events import ReviewApproved, ReviewRejected
from spacekit.store import entries, proposals
from spacekit.store.proposals import ProposalRow


def decided(act: Action, row: ProposalRow, decision: str | None) -> ProposalRow:
    """The row as this action leaves it. With no `decision`, it waits again."""
    return row._replace(
        decision=decision, decided=act.ledger.now, decided_in=act.id, decided_by=act.actor
    )


def approve(instance: Instance, id: str, text: str | None, actor: str | None) -> Decision:
    text = None if text is None else checked_text(text)
    with instance.database.read() as tx:
        seen = waiting(tx, instance, id)
    request, binding = writer_of(instance, Renames(instance.catalog), seen)
    with action(instance, actor) as act:
        writer = Writer(act.ledger, act.recorder, request, binding)
        rows = waiting(act.tx, instance, id).rows  # Again, now that no one else can decide.
        if (row := rows[0]).run != seen.rows[0].run:
            message = f"Run {seen.rows[0].run} no longer proposes this, but another run does."
            raise RefusedError(message, "Look at it again in `spacekit review list`.")
        require_no_conflict(act.ledger, row, binding)
        entry, outcome, warnings = _make_change(act, writer, row, text)
        approved = (decided(act, one, "approved")._replace(entry=entry.id) for one in rows)
        proposals.save_decisions(act.tx, approved)
        corrected = text not in (None, row.text)
        act.recorder.add(ReviewApproved(seen.address.memory, id, row.run, entry.id, corrected))
    return Decision(id, outcome, act.id, entry, warnings)


def _make_change(
    act: Action, writer: Writer, proposal: ProposalRow, correction: str | None
) -> tuple[Entry, str, tuple[str, ...]]:
    """The entry, the outcome and any warnings."""
    if proposal.text:
        written = _write(act, writer, proposal, correction or proposal.text)
        return written.entry, written.outcome, written.warnings
    if correction:
        raise RefusedError("A removal has no text to correct.", "Approve it without one.")
    removal = Removal(proposal.entry, by_compaction=bool(proposal.actor))
    return writer.apply([removal]).removed[0], "forgotten", ()


def _write(act: Action, writer: Writer, proposal: ProposalRow, text: str) -> Remembered:
    """The entry is the proposing run's, with the date of the proposal."""
    targets = tuple(id for id, _ in proposal.versions)
    fact = checked_fact(**proposed_fact(proposal) | {"text": text})
    # The reviewer has decided on these targets and this retention, so neither is worked out anew.
    fact = fact._replace(
        replaces=targets,
        stated=min(proposal.stated, act.ledger.now),
        stated_until=None,
        key_is_id=bool(proposal.key_is_id),
        retention_days=fact.retention_days or (FOR_GOOD if targets else None),
    )
    plan = writer.plan(fact)
    row = plan.row._replace(
        run=proposal.run,
        agent_digest=proposal.agent_digest,
        source_commit=proposal.source_commit,
        approval=act.id,
    )
    if not plan.replaced:  # An approval that was undone has used the first version.
        version = act.ledger.next_position() if entries.history(act.tx, [proposal.id]) else 1
        row = row._replace(id=proposal.id, version=version)
    if proposal.actor:  # A compaction has proposed it.
        row = lasting_as_the_longest(row, plan.replaced + plan.repeated)
    return writer.carry_out(plan._replace(row=row))


def reject(instance: Instance, id: str, reason: str | None, actor: str | None) -> Decision:
    with instance.database.read() as tx:
        seen = waiting(tx, instance, id)
    memory = Renames(instance.catalog).memory(seen.address.memory)
    remark = checked_reason(reason, memory.refused_kinds if memory else BY_DEFAULT) or None
    with action(instance, actor) as act:
        act.ledger.hold([seen.address])
        rows = waiting(act.tx, instance, id).rows  # Again, now that no one else can decide.
        # The reason may be about the caller that the reviewer was shown, so no other row gets it.
        rows[0] = rows[0]._replace(remark=remark)
        proposals.save_decisions(act.tx, (decided(act, row, "rejected") for row in rows))
        act.recorder.add(ReviewRejected(seen.address.memory, id, rows[0].run, remark))
    return Decision(id, "rejected", act.id)
