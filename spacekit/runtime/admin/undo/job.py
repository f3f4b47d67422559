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
        rows = proposals.with_ids(tx, proposed)
        overlays = {row.overlay for row in rows}
        all_ids = _with_approvals(tx, run, ids, rows)[1]
        overlays |= {row.overlay for row in entries.all_versions(tx, all_ids)}
        room = Room(ledger, renames, overlays, lock)
        rows = proposals.with_ids(tx, proposed)  # Again, now that no one else can decide on them.
        runs, all_ids = _with_approvals(tx, run, ids, rows)
        self._entries = EntryPlan(ledger, room, runs, all_ids, self.result)
        self._decisions: list[tuple[ProposalRow, str | None]] = []
        for row in rows:
            if row.run == run:
                self._withdraw(row, runs)
            elif row.decision and row.decided_in in runs and row.entry not in self.result.left:
                self._reopen(ledger, row)

    def carry_out(self, act: Action) -> None:
        done = self.result
        self._entries.carry_out(act)
        proposals.save_decisions(act.tx, (decided(act, *one) for one in self._decisions))
        of_entries = done.removed, done.restored, list(done.left), done.withdrawn
        of_proposals = done.withdrawn_proposals, done.reopened_proposals
        act.recorder.add(StoreUndone(done.run, *of_entries, *of_proposals))

    def _withdraw(self, row: ProposalRow, runs: set[str]) -> None:
        if row.decision not in (None, "approved"):
            return
        self._decisions.append((row, "withdrawn"))
        self.result.withdrawn_proposals.append(row.id)
        if row.decision and row.decided_in not in runs:
            self.result.left[row.entry] = "another run proposed the same, and that was approved"

    def _reopen(self, ledger: Ledger, row: ProposalRow) -> None:
        """For a proposal that the run decided on, or that another run made too."""
        result, reopened = self.result, row._replace(decision=None, remark=None)
        if not reopened.waits(ledger.now):
            result.warnings.append(f"Proposal {row.id} has expired, so it does not wait again.")
        elif other := proposals.last_in_slot(ledger.tx, row, ledger.now):
            result.warnings.append(f"Proposal {other.id} waits in place of {row.id}.")
        else:
            self._decisions.append((reopened, None))
            if row.id not in result.reopened_proposals:
                result.reopened_proposals.append(row.id)


def _with_approvals(
    tx: Transaction, run: str, ids: list[str], rows: list[ProposalRow]
) -> tuple[set[str], list[str]]:
    """The run and the approvals of its proposals; and `ids` and the entries that those changed.

    The trace outlasts a proposal that has expired, and one person's export has only the proposal.
    """
    runs, changed = {run}, list(ids)
    for event in events_about(tx, run):
        if event["type"] == ReviewApproved.type:
            runs.add(event["run"])
            changed += named_by(traces.events_of(tx, event["run"]), EntryChanged, "entry")
    for row in rows:
        if row.run == run and row.decision == "approved" and row.decided_in not in runs:
            versions = entries.all_versions(tx, [row.entry])
            if approvals := {one.approval for one in versions if one.run == run and one.approval}:
                runs |= approvals
                changed += [row.entry, *(id for id, _ in row.versions)]
    return runs, list(dict.fromkeys(changed))
