"""One call of `undo`: find what the run did, plan its reversal, and carry that out."""

from spacekit.errors import RefusedError
from spacekit.runtime.admin.review.deciding import decided
from spacekit.runtime.admin.undo.of_entries import EntryPlan
from spacekit.runtime.admin.undo.result import Undone
from spacekit.runtime.admin.undo.room import Room
from spacekit.runtime.instance import Instance, log
from spacekit.runtime.renames import Renames
from spacekit.runtime.tracing.audit import Action, action
from spacekit.runtime.tracing.events import AboutProposal, EntryChanged, ReviewApproved, StoreUndone
from spacekit.runtime.tracing.stored_events import events_about, named_by, require_run
from spacekit.store import entries, proposals, traces
from spacekit.store.database import Transaction
from spacekit.store.ledger import Ledger
from spacekit.store.proposals import ProposalRow


def undo(
    instance: Instance, renames: Renames, run: str, actor: str | None, dry_run: bool
) -> Undone:
    if dry_run:
        with instance.database.read() as tx:
            return _Plan(Ledger(tx, instance.now()), renames, instance.name, run, lock=False).result
    with action(instance, actor) as act:
        plan = _Plan(act.ledger, renames, instance.name, run, lock=True)
        if plan.result.changed:
            plan.carry_out(act)
    for warning in plan.result.warnings:
        log.warning("%s", warning)
    return plan.result


class _Plan:
    """What undoing one run comes to. Making the plan writes nothing."""

    def __init__(
        self, ledger: Ledger, renames: Renames, instance: str, run: str, *, lock: bool
    ) -> None:
        tx, self.result = ledger.tx, Undone(run)
        target = require_run(tx, instance, run or "-")
        events = traces.events_of(tx, run)
        ids = named_by(events, EntryChanged, "entry")
        proposed = named_by(events, AboutProposal, "proposal")
        if target.actor and not (ids or proposed):
            changes = "changes to entries and decisions on proposals"
            message = f"Of what people do, only {changes} can be undone."
            raise RefusedError(message, "Remember the facts again, or restore a backup.")
        if target.finished is None:
            self.result.warnings.append(
                f"Run {run} is still open, so it may write more. Undo it again once it has ended."
            )
        overlays = {row.overlay for row in entries.all_versions(tx, ids)}
        overlays |= {row.overlay for row in proposals.with_ids(tx, proposed)}
        room = Room(ledger, renames, overlays, lock)
        approvals = _approvals_of(tx, run)  # Only now can no one else approve another.
        for approval in approvals:
            events += traces.events_of(tx, approval)
        runs, ids = {run, *approvals}, named_by(events, EntryChanged, "entry")
        self._entries = EntryPlan(tx, room, runs, ids, self.result)
        self._decisions: list[tuple[ProposalRow, str | None]] = []
        for row in proposals.with_ids(tx, proposed):
            self._plan_proposal(ledger, row, runs)

    def carry_out(self, act: Action) -> None:
        done = self.result
        self._entries.carry_out(act)
        proposals.save_decisions(act.tx, (decided(act, *one) for one in self._decisions))
        lists = done.removed, done.restored, list(done.left), done.withdrawn, done.reopened
        act.recorder.add(StoreUndone(done.run, *lists))

    def _plan_proposal(self, ledger: Ledger, row: ProposalRow, runs: set[str]) -> None:
        """The run's own goes. One that it decided, or that others made too, waits again."""
        result = self.result
        if row.run == result.run:
            if row.decision in (None, "approved"):
                self._decisions.append((row, "withdrawn"))
                if row.id not in result.withdrawn and row.entry not in result.removed:
                    result.withdrawn.append(row.id)
        elif row.decision and row.decided_in in runs and row.entry not in result.left:
            if proposals.last_in_slot(ledger.tx, row, ledger.now):
                result.left[row.id] = "the same has been proposed again"
                return
            self._decisions.append((row._replace(remark=None), None))
            if row.id not in result.reopened:
                result.reopened.append(row.id)


def _approvals_of(tx: Transaction, run: str) -> list[str]:
    events = events_about(tx, run)
    return [event["run"] for event in events if event["type"] == ReviewApproved.type]
