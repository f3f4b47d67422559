"""List proposals and decide on them: `space.review`.

A decision locks the proposal's overlay, so each proposal gets only one.
"""

import json
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, NamedTuple

from spacekit.admin.entries import listing
from spacekit.core.as_json import AsJson
from spacekit.core.errors import NotFoundError, RefusedError, SpacekitError, StoreError
from spacekit.core.ids import is_id
from spacekit.core.personal_data import BY_DEFAULT
from spacekit.core.times import iso, to_datetime
from spacekit.definitions.names import SESSION
from spacekit.runtime.bindings import Binding, Renames, bind, bind_notebook, require_stated_scope
from spacekit.runtime.entries.changes import Removal, checked_fact, checked_text
from spacekit.runtime.entries.duplicates import same_entries
from spacekit.runtime.entries.entry import Entry, Remembered, entry_of
from spacekit.runtime.entries.expiry import FOR_GOOD, lasting_as_the_longest, outlasts
from spacekit.runtime.entries.planning import retention_of
from spacekit.runtime.entries.writer import Writer, changed_target, proposed_fact
from spacekit.runtime.input_checks import checked_page, checked_reason
from spacekit.runtime.instance import Instance
from spacekit.runtime.recall.hit import Hit
from spacekit.runtime.recall.modes import SearchModes
from spacekit.runtime.recall.similar import similar
from spacekit.runtime.request import Caller, Request, request_for
from spacekit.runtime.tracing.audit import Action, action
from spacekit.runtime.tracing.events import ReviewApproved, ReviewRejected
from spacekit.store import entries, overlays, proposals
from spacekit.store.database import Transaction
from spacekit.store.ledger import Ledger
from spacekit.store.proposals import ProposalRow
from spacekit.store.rows import Address

_MOST_SIMILAR = 3


@dataclass(frozen=True)
class Proposal(AsJson):
    """A write that waits for a person's decision."""

    id: str
    action: Literal["add", "replace", "forget"]
    text: str
    """For a removal, the text that would go."""
    key: str | None
    pin: bool | None
    """None if it leaves a pin as it is."""
    metadata: dict[str, Any]
    retention_days: int | None
    stated: datetime
    memory: str
    scope: dict[str, str]
    notebook: str | None
    agent: str
    run: str
    """The first run that proposed it. `context`, `session` and `time` are that run's too."""
    context: dict[str, str]
    session: str | None
    time: datetime
    expires: datetime | None
    repeats: int
    """How many further runs have proposed the same."""
    reason: str
    replaces: list[Entry]
    """The entries that it would replace or forget, as it found them."""
    similar: list[Hit]
    conflict: str | None
    """What has changed in its target or in the Space's files, so that it cannot be approved."""


@dataclass(frozen=True)
class Decision(AsJson):
    proposal: str
    outcome: str
    """`added`, `duplicate`, `replaced` or `forgotten` for an approval, and else `rejected`."""
    run: str
    """The id of this action, to pass to `undo`."""
    entry: Entry | None = None
    """What an approval wrote or removed."""
    warnings: tuple[str, ...] = ()


class _Waiting(NamedTuple):
    rows: list[ProposalRow]
    """One for each run that made the proposal. The first is the one that an approval writes."""
    address: Address


def waiting(tx: Transaction, instance: Instance, id: str, now: int | None = None) -> _Waiting:
    """Raises unless the proposal waits, and then says what became of it."""
    rows = proposals.with_ids(tx, [id]) if is_id(id) else []
    overlay = overlays.by_id(tx, rows[0].overlay) if rows else None
    if not overlay or overlay.address.instance != instance.name:
        raise NotFoundError(
            f"The instance '{instance.name}' has no proposal with that id.",
            "`spacekit review list` shows those that wait.",
        )
    now = instance.now() if now is None else now
    if still := [row for row in rows if row.waits(now)]:
        return _Waiting(still, overlay.address)
    last = max(rows, key=lambda row: (row.decision != "withdrawn", row.decided or 0))
    if not last.decision:
        raise RefusedError(f"Proposal {id} has expired.", "The agent can propose it again.")
    raise RefusedError(
        f"Proposal {id} was already {last.decision} by {last.decided_by}, at "
        f"{iso(to_datetime(last.decided or 0))}.",
        f"`spacekit trace {last.decided_in}` shows that.",
    )


def _writer_of(instance: Instance, renames: Renames, found: _Waiting) -> tuple[Request, Binding]:
    """The proposing run's request and write set, by the Space's files as they are now."""
    row, address = found.rows[0], found.address
    agent, memory = renames.agent(row.agent), renames.memory(address.memory)
    if not agent or not memory:
        missing = f"memory '{address.memory}'" if agent else f"agent '{row.agent}'"
        raise RefusedError(
            f"The file of the {missing} is not at hand, so its rules cannot be checked.",
            "Pass --space, mend the file, or reject the proposal.",
        )
    request = request_for(instance.catalog, Caller.of_stored(agent.name, row.context))
    memory = instance.catalog.memory(memory.name)  # Raises if the file has errors.
    require_stated_scope(memory, request.context)
    binding = bind(instance.name, request.agent, memory, request.scope_context)
    if address.notebook:
        binding = bind_notebook(instance, binding, address.notebook)
    if request.agent.write != memory.name or address not in binding.addresses:
        raise RefusedError(
            f"The agent '{agent.name}' no longer writes to that overlay of '{memory.name}'.",
            "Its `write`, or the memory's `scope` or `shared`, has changed. Reject the proposal.",
        )
    return request, binding


def _require_no_conflict(ledger: Ledger, row: ProposalRow, binding: Binding) -> None:
    advice = "Reject the proposal. If its text is right, put it in with `spacekit store edit`."
    if id := changed_target(ledger, row):
        message = f"There is a conflict: entry {id} has been changed or removed since the proposal."
        raise RefusedError(message, advice)
    if not row.text:
        return
    ids = [overlay.id for overlay in overlays.find(ledger.tx, binding.addresses)]
    days = row.retention_days
    end = retention_of(binding).end(ledger.now, days) if days else None
    for other in same_entries(ledger, ids, binding.writers, row.key, row.text):
        if not other.live(ledger.now) or other.id in dict(row.versions):
            continue
        if other.text == row.text and outlasts(other, end):
            message = f"There is a conflict: entry {other.id} now says the same, and for longer."
            raise RefusedError(message, advice)
        # An addition only repeats the same text, and takes only the key of what outlasts it.
        if row.key and (row.versions or not (other.text == row.text or outlasts(other, end))):
            message = f"There is a conflict: entry {other.id} has taken the proposal's key."
            raise RefusedError(message, advice)


def decided(act: Action, row: ProposalRow, decision: str | None) -> ProposalRow:
    """The row as this action leaves it. With no `decision`, it waits again."""
    return row._replace(
        decision=decision, decided=act.ledger.now, decided_in=act.id, decided_by=act.actor
    )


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


class Review:
    """Each decision is traced with its `actor`, and `space.store.undo` takes it back."""

    def __init__(self, instance: Instance) -> None:
        self._instance = instance

    def pending(
        self,
        *,
        memory: str | None = None,
        agent: str | None = None,
        context: listing.Context = None,
        run: str | None = None,
        limit: int = 10**9,
        offset: int = 0,
    ) -> list[Proposal]:
        """The waiting proposals that match every given filter, oldest first."""
        instance, renames = self._instance, Renames(self._instance.catalog)
        wanted, now = listing.selection(instance, memory, agent, context, run=run), instance.now()
        with instance.database.read() as tx:
            ids = proposals.waiting_ids(tx, wanted, now, *checked_page(limit, offset))
            page = [waiting(tx, instance, id, now) for id in ids]
            targets = [_targets(tx, found, now) for found in page]
        modes = SearchModes(instance, wait=False)
        return [
            _proposal(found, its_targets, *self._similar_and_conflict(modes, renames, found))
            for found, its_targets in zip(page, targets, strict=True)
        ]

    def count_up_to(self, most: int) -> int:
        """Internal: how many proposals wait. It is cheap enough for every page."""
        with self._instance.database.read() as tx:
            return proposals.count_in_instance(tx, self._instance.name, self._instance.now(), most)

    def approve(self, id: str, text: str | None = None, *, actor: str | None = None) -> Decision:
        """Make the proposed change, with `text` in place of the agent's if it is given.

        It must pass the memory's rules as they are now, and find its targets as it left them.
        """
        instance = self._instance
        text = None if text is None else checked_text(text)
        with instance.database.read() as tx:
            seen = waiting(tx, instance, id)
        request, binding = _writer_of(instance, Renames(instance.catalog), seen)
        with action(instance, actor) as act:
            writer = Writer(act.ledger, act.recorder, request, binding)
            rows = waiting(act.tx, instance, id).rows  # Again, now that it is locked.
            if (row := rows[0]).run != seen.rows[0].run:
                message = f"Run {seen.rows[0].run} no longer proposes this, but another run does."
                raise RefusedError(message, "Look at it again in `spacekit review list`.")
            _require_no_conflict(act.ledger, row, binding)
            entry, outcome, warnings = _make_change(act, writer, row, text)
            approved = (decided(act, one, "approved")._replace(entry=entry.id) for one in rows)
            proposals.save_decisions(act.tx, approved)
            corrected = text not in (None, row.text)
            act.recorder.add(ReviewApproved(seen.address.memory, id, row.run, entry.id, corrected))
        return Decision(id, outcome, act.id, entry, warnings)

    def reject(self, id: str, reason: str | None = None, *, actor: str | None = None) -> Decision:
        """Take the proposal out of the queue. Nothing else changes."""
        instance = self._instance
        with instance.database.read() as tx:
            seen = waiting(tx, instance, id)
        memory = Renames(instance.catalog).memory(seen.address.memory)
        remark = checked_reason(reason, memory.refused_kinds if memory else BY_DEFAULT) or None
        with action(instance, actor) as act:
            act.ledger.hold([seen.address])
            rows = waiting(act.tx, instance, id).rows  # Again, now that it is locked.
            # The reason may be about the caller whom the reviewer saw, so no other row gets it.
            rows[0] = rows[0]._replace(remark=remark)
            proposals.save_decisions(act.tx, (decided(act, row, "rejected") for row in rows))
            act.recorder.add(ReviewRejected(seen.address.memory, id, rows[0].run, remark))
        return Decision(id, "rejected", act.id)

    def _similar_and_conflict(
        self, modes: SearchModes, renames: Renames, found: _Waiting
    ) -> tuple[list[Hit], str | None]:
        instance, row, hits = self._instance, found.rows[0], list[Hit]()
        try:
            request, binding = _writer_of(instance, renames, found)
            matches = similar(modes, request.agent, binding, row.text) if row.text else []
            targets = dict(row.versions)
            hits = [match.hit() for match in matches if match.id not in targets][:_MOST_SIMILAR]
            with instance.database.read() as tx:
                _require_no_conflict(Ledger(tx, instance.now()), row, binding)
        except StoreError:
            raise
        except SpacekitError as error:
            return hits, error.message
        return hits, None


def _targets(tx: Transaction, found: _Waiting, now: int) -> list[Entry]:
    kept = entries.versions(tx, wanted := found.rows[0].versions, now)
    return [entry_of(kept[version], found.address) for version in wanted if version in kept]


def _proposal(
    found: _Waiting, targets: list[Entry], hits: list[Hit], conflict: str | None
) -> Proposal:
    row, address = found.rows[0], found.address
    context, ends = json.loads(row.context), [one.expires for one in found.rows]
    fact = proposed_fact(row)
    fact["text"] = row.text or (targets[0].text if targets else "")
    fact["key"] = row.key or next((entry.key for entry in targets if entry.key), None)
    fact["metadata"] = fact["metadata"] or {}
    return Proposal(
        id=row.id,
        action="forget" if row.is_removal else "replace" if row.versions else "add",
        **fact,
        memory=address.memory,
        scope=json.loads(address.scope),
        notebook=address.notebook or None,
        agent=row.agent,
        run=row.run,
        session=context.pop(SESSION, None),
        context=context,
        time=to_datetime(row.written),
        expires=None if None in ends else to_datetime(max(filter(None, ends))),
        repeats=len(found.rows) - 1,
        reason=row.reason,
        replaces=targets,
        similar=hits,
        conflict=conflict,
    )
