"""What an undo does to entries. Making the plan writes nothing."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from spacekit.runtime.admin.undo.result import Undone
from spacekit.runtime.admin.undo.room import Room
from spacekit.runtime.prompt.snapshots import versions_in_events
from spacekit.runtime.tracing.audit import Action
from spacekit.runtime.tracing.events import MemoryEdited
from spacekit.store import entries, traces
from spacekit.store.database import Transaction
from spacekit.store.entries import Version
from spacekit.store.ledger import Ledger
from spacekit.store.rows import Ended, Row


class EntryPlan:
    def __init__(
        self, ledger: Ledger, room: Room, runs: set[str], ids: Sequence[str], result: Undone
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
        self._taken_back: dict[str, Row | None] = {}
        """For each entry whose change is taken back, the version that returns, if one does."""
        self._let_return(room, self._clear_away(room))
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
        """A version that only lost its key is both its writer's, and the run's that took that."""
        return row.stored_in in self._runs or (row.id, row.version) in self._edited

    def _has_changed(self, id: str) -> bool:
        """Whether the run wrote or ended a version that was the entry's current one."""
        if id in self._current and self._wrote(self._current[id]):
            return True
        return any(past.run in self._runs or self._wrote(past.row) for past in self._pasts[id])

    def _clear_away(self, room: Room) -> dict[str, Row]:
        """All that the run wrote goes first, so that what returns finds its key free."""
        returning = {}
        for id, pasts in self._pasts.items():
            current = self._current.get(id)
            if reason := self._changed_since(current, pasts):
                self._result.left[id] = reason
                continue
            if current:
                room.take_out(current)
            last_other = next(
                (p for p in reversed(_standing(pasts)) if not self._wrote(p.row)), None
            )
            if last_other and last_other.run in self._runs:
                returning[id] = last_other.row
                continue
            self._taken_back[id] = None
            if current:
                self._result.removed.append(id)
        return returning

    def _let_return(self, room: Room, returning: dict[str, Row]) -> None:
        # What takes the place of the run's own version gets the room first.
        for id in sorted(returning, key=lambda id: id not in self._current):
            if reason := room.obstacle(returning[id]):
                self._result.left[id] = reason
                if id in self._current:
                    room.put_in(self._current[id])
            else:
                room.put_in(returning[id])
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
