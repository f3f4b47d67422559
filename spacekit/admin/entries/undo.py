"""Take back all that one run wrote or proposed, or that one action changed."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from itertools import groupby
from typing import Any

from spacekit.admin.review import decided
from spacekit.core import limits
from spacekit.core.errors import RefusedError
from spacekit.runtime.bindings import Renames
from spacekit.runtime.entries.duplicates import same_entries, slots_of
from spacekit.runtime.entries.pins import pinned_characters, pinned_in
from spacekit.runtime.instance import Instance, log
from spacekit.runtime.prompt.snapshots import versions_in_events
from spacekit.runtime.tracing.audit import Action, action
from spacekit.runtime.tracing.events import (
    AboutProposal,
    EntryChanged,
    MemoryEdited,
    ReviewApproved,
    StoreUndone,
)
from spacekit.runtime.tracing.stored_events import events_about, named_by, require_run
from spacekit.store import entries, overlays, proposals, traces
from spacekit.store.database import Transaction, batches
from spacekit.store.entries import Version
from spacekit.store.ledger import Ledger
from spacekit.store.proposals import ProposalRow
from spacekit.store.rows import Address, Ended, Row


@dataclass(frozen=True)
class Undone:
    """What taking back one run did, or would do, by the ids of entries and proposals."""

    run: str
    removed: list[str] = field(default_factory=list)
    restored: list[str] = field(default_factory=list)
    left: dict[str, str] = field(default_factory=dict)
    """The entries that were left alone, each with the reason."""
    withdrawn: list[str] = field(default_factory=list)
    """The entries where a later write covers one of the run's.

    Such an entry stays as the later write left it, but no undo brings the run's version back.
    """
    withdrawn_proposals: list[str] = field(default_factory=list)
    reopened_proposals: list[str] = field(default_factory=list)
    """Those that wait again, since the decision on them was taken back."""
    repeated: dict[str, str] = field(default_factory=dict)
    """Those of `restored` whose text the run only repeated, each with the run that wrote it."""
    warnings: list[str] = field(default_factory=list)

    @property
    def changed(self) -> bool:
        proposals = self.withdrawn_proposals or self.reopened_proposals
        return bool(self.removed or self.restored or self.withdrawn or proposals)

    def as_dict(self) -> dict[str, Any]:
        return asdict(self) | {"changed": self.changed}


def undo(
    instance: Instance, renames: Renames, run: str, actor: str | None, dry_run: bool
) -> Undone:
    if dry_run:
        with instance.database.read() as tx:
            ledger = Ledger(tx, instance.now())
            return _UndoPlan(ledger, renames, instance.name, run, lock=False).result
    with action(instance, actor) as act:
        plan = _UndoPlan(act.ledger, renames, instance.name, run, lock=True)
        if plan.result.changed:
            plan.carry_out(act)
    for warning in plan.result.warnings:
        log.warning("%s", warning)
    return plan.result


class _UndoPlan:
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
        planned = _PlannedOverlays(ledger, renames, overlays, lock)
        rows = proposals.with_ids(tx, proposed)  # Again, now that no one else can decide on them.
        runs, all_ids = _with_approvals(tx, run, ids, rows)
        self._entries = _EntryPlan(ledger, planned, runs, all_ids, self.result)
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


class _PlannedOverlays:
    """Some overlays as an undo would leave them, before anything is written.

    An earlier version of an entry can return only where `remember` would add it.
    """

    def __init__(self, ledger: Ledger, renames: Renames, ids: set[int], lock: bool) -> None:
        self._ledger, self._renames = ledger, renames
        found = (overlays.by_id(ledger.tx, id) for id in ids)
        self._addresses = {overlay.id: overlay.address for overlay in found if overlay}
        groups = {id: renames.addresses(address) for id, address in self._addresses.items()}
        addresses = sorted({one for group in groups.values() for one in group}, key=Address.digest)
        find = ledger.hold if lock else ledger.look_at
        held = {overlay.address: overlay for some in batches(addresses) for overlay in find(some)}
        self._groups = {id: [held[one] for one in groups[id] if one in held] for id in groups}
        self._live_change = Counter[int]()
        self._pinned_change = Counter[int]()
        self._taken_out: set[str] = set()
        self._put_in: dict[int, Row] = {}
        """By slot."""

    def take_out(self, row: Row) -> None:
        self._taken_out.add(row.id)
        self._count(row, -1)

    def put_in(self, row: Row) -> None:
        if row.live(self._ledger.now):
            self._put_in[row.slot] = row
        self._count(row, +1)

    def _count(self, row: Row, sign: int) -> None:
        if row.live(self._ledger.now):
            self._live_change[row.overlay] += sign
            self._pinned_change[row.overlay] += sign * pinned_characters([row])

    def obstacle(self, row: Row) -> str | None:
        """Why `row` cannot return."""
        group, now = self._groups[row.overlay], self._ledger.now
        alike = [one.id for one in group], self._renames.writers(row.agent), row.key, row.text
        same = [one for one in same_entries(self._ledger, *alike) if one.id not in self._taken_out]
        same += filter(None, map(self._put_in.get, slots_of(*alike)))
        if other := next((one for one in same if one.id != row.id and one.live(now)), None):
            return f"it was remembered again as entry {other.id}; if that goes, undo again"
        memory = self._renames.memory(self._addresses[row.overlay].memory)
        if memory and row.live(now):
            # An overlay that is already past a lowered limit may get back what this undo took out.
            before = sum(one.live for one in group)
            after = before + sum(self._live_change[one.id] for one in group)
            if after >= max(memory.max_entries, before):
                return f"max_entries is {memory.max_entries:,}, so make room and undo again"
        if row.pinned and row.live(now):
            before = pinned_in(self._ledger.tx, group)
            after = before + sum(self._pinned_change[one.id] for one in group)
            after += pinned_characters([row])
            if after > max(limits.PINNED_CHARACTERS, before):
                return "the overlay has no room for its pin, so unpin another and undo again"
        return None


class _EntryPlan:
    """What an undo does to entries. Making the plan writes nothing."""

    def __init__(
        self,
        ledger: Ledger,
        planned: _PlannedOverlays,
        runs: set[str],
        ids: Sequence[str],
        result: Undone,
    ) -> None:
        """`runs` are the run to undo and the approvals of its proposals, which count as one."""
        self._runs, self._result = runs, result
        self._edited = _versions_edited_in(ledger.tx, runs)
        self._current = entries.current(ledger.tx, ids)
        self._pasts = {id: list[Ended]() for id in ids}
        superseded = []  # The run's writes that went straight to history.
        for past in entries.history(ledger.tx, ids, ledger.now):
            if past.how != "superseded":
                self._pasts[past.row.id].append(past)
            elif self._wrote(past.row):
                superseded.append(past)
        for id in {past.row.id for past in superseded}:
            if not self._has_changed(id):
                del self._pasts[id]
        self._planned = planned
        self._taken_back: dict[str, Row | None] = {}
        """For each entry whose change is taken back, the version that returns, if one does."""
        self._let_return(self._clear_away())
        self._covered = [one for some in self._pasts.values() for one in self._covered_writes(some)]
        self._covered += [(None, [past]) for past in superseded]
        result.withdrawn.extend(dict.fromkeys(own[0].row.id for _, own in self._covered))

    def carry_out(self, act: Action) -> None:
        undone = [past for _, own in self._covered for past in own]
        for below, own in self._covered:
            if below:
                act.ledger.revise_ending(_ended_with(below, own))
        for id, earlier in self._taken_back.items():
            if id in self._current:
                act.ledger.remove(self._current[id], act.id, "undone")
            # What the run both wrote and ended would otherwise pass for the latest version.
            undone += [p for p in self._pasts[id] if self._wrote(p.row) and p.run in self._runs]
            if earlier:
                act.ledger.restore(earlier)
        for past in undone:
            act.ledger.revise_ending(Ended(past.row, act.ledger.now, act.id, "undone"))

    def _wrote(self, row: Row) -> bool:
        """A version that only lost its key counts for its writer, and for the run that took it."""
        return row.stored_in in self._runs or (row.id, row.version) in self._edited

    def _has_changed(self, id: str) -> bool:
        """Whether the run wrote or ended a version that was the entry's current one."""
        if id in self._current and self._wrote(self._current[id]):
            return True
        return any(past.run in self._runs or self._wrote(past.row) for past in self._pasts[id])

    def _clear_away(self) -> dict[str, Row]:
        """All that the run wrote goes first, so that what returns finds its key free."""
        returning = {}
        for id, pasts in self._pasts.items():
            current = self._current.get(id)
            if reason := self._changed_since(current, pasts):
                self._result.left[id] = reason
                continue
            if current:
                self._planned.take_out(current)
            by_others = [past for past in _standing(pasts) if not self._wrote(past.row)]
            if by_others and by_others[-1].run in self._runs:
                returning[id] = by_others[-1].row
                continue
            self._taken_back[id] = None
            if current:
                self._result.removed.append(id)
        return returning

    def _let_return(self, returning: dict[str, Row]) -> None:
        # What takes the place of the run's own version comes first, in case the overlay fills up.
        for id in sorted(returning, key=lambda id: id not in self._current):
            if reason := self._planned.obstacle(returning[id]):
                self._result.left[id] = reason
                if id in self._current:
                    self._planned.put_in(self._current[id])
            else:
                self._planned.put_in(returning[id])
                self._taken_back[id] = returning[id]
                self._result.restored.append(id)
                if id in self._current and self._only_repeated(id):
                    self._result.repeated[id] = returning[id].run

    def _only_repeated(self, id: str) -> bool:
        return all(past.how == "renewed" for past in self._pasts[id] if past.run in self._runs)

    def _covered_writes(self, pasts: list[Ended]) -> Iterator[tuple[Ended | None, list[Ended]]]:
        """Each series of the run's versions that someone else ended, with the one it replaced."""
        below = None
        for is_own, series in groupby(_standing(pasts), lambda past: self._wrote(past.row)):
            versions = list(series)
            if is_own and versions[-1].run not in self._runs:
                yield below if below and below.run in self._runs else None, versions
            below = versions[-1]

    def _changed_since(self, current: Row | None, pasts: list[Ended]) -> str | None:
        """Why the run's change to this entry is no longer the last one."""
        if current and self._wrote(current):
            return None
        standing = _standing(pasts)
        if not any(past.run in self._runs or self._wrote(past.row) for past in standing):
            if any(self._wrote(past.row) for past in pasts):
                return "it is already undone"
            if current or pasts:
                return "it is already as it was before"
            return "it was erased or pruned"
        if current and current.actor:
            return f"{current.actor} wrote it later, in run {current.stored_in}"
        if current:
            return f"run {current.run} wrote it later"
        last = standing[-1]
        if last.run in self._runs:
            return None
        if last.how == "merged":
            return f"run {last.run} merged it later, and the merged entry stays"
        return f"run {last.run} removed it later"


def _versions_edited_in(tx: Transaction, runs: set[str]) -> set[Version]:
    events = (event for run in runs for event in traces.events_of(tx, run))
    return set(versions_in_events(one for one in events if one.type == MemoryEdited.type))


def _standing(pasts: list[Ended]) -> list[Ended]:
    """An undone version no longer counts: the one below it was current again afterwards."""
    return [past for past in pasts if past.how != "undone"]


def _ended_with(below: Ended, withdrawn: list[Ended]) -> Ended:
    """`below` as if whoever ended the withdrawn versions had ended it instead."""
    last = withdrawn[-1]
    changed = last.how == "renewed" and below.row.content != last.row.content
    return last._replace(row=below.row, how="replaced" if changed else last.how)
