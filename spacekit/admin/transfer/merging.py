"""Add imported entries, history and proposals to an overlay that may be in use."""

from collections import Counter
from collections.abc import Sequence

from spacekit.runtime.entries.duplicates import same_entries, slot_of
from spacekit.runtime.tracing.audit import Action
from spacekit.store import context_index, entries, forgetting, overlays, proposals, transfer
from spacekit.store.ledger import Ledger
from spacekit.store.proposals import ProposalRow
from spacekit.store.rows import HISTORY_FIELDS, Address, Ended, Row
from spacekit.store.transfer import Fields


class MisplacedError(Exception):
    """The store has the entry with this id in another overlay."""


def address_from(fields: Fields) -> Address:
    return Address._make(fields[name] for name in Address._fields)


def version_from(fields: Fields, overlay: int = 0, slot: int = 0) -> Row:
    return Row(overlay=overlay, slot=slot, **{n: fields[n] for n in transfer.COLUMNS["entries"]})


def proposal_from(fields: Fields, overlay: int = 0) -> ProposalRow:
    given = {name: fields[name] for name in transfer.COLUMNS["proposals"]}
    return ProposalRow(overlay=overlay, slot=0, **given)


class Merger:
    """Locks one overlay and adds rows to it. Its totals are true again after `close`."""

    def __init__(self, act: Action, address: Address, added: Counter[str]) -> None:
        self.address = address
        self._tx, self._run, self._added = act.tx, act.id, added
        # The action's own ledger would keep every overlay in memory until the end.
        self._ledger = Ledger(act.tx, act.ledger.now)
        if not overlays.find(act.tx, [address]):
            added["overlays"] += 1
        [self._overlay] = self._ledger.hold([address], create=True)

    def advance_to(self, position: int) -> None:
        """Later writes must come after all that is imported."""
        self._overlay.position = max(self._overlay.position, position)

    def close(self) -> None:
        with self._ledger:
            self._ledger.recount(self._overlay)

    def history(self, batch: Sequence[Fields]) -> None:
        past = [
            Ended(self._row(one), one["ended"], one["ended_by"], one["ended_how"], one["due"])
            for one in self._not_forgotten(batch)
        ]
        current = entries.current(self._tx, {one.row.id for one in past})
        self._check_place(list(current.values()))
        versions = {(row.id, row.version) for row in current.values()}
        self._archive([one for one in past if (one.row.id, one.row.version) not in versions])

    def entries(self, batch: Sequence[Fields]) -> None:
        """Most rows meet nothing in the store, and go in with one statement."""
        if not (rows := [self._row(fields) for fields in self._not_forgotten(batch)]):
            return
        ids, slots = Counter(row.id for row in rows), Counter(row.slot for row in rows)
        for table in ("entries", "history"):
            ids.update(transfer.present(self._tx, table, "id", list(ids)))
        slots.update(transfer.present(self._tx, "entries", "slot", list(slots)))
        self._insert([row for row in rows if ids[row.id] == slots[row.slot] == 1])
        current = entries.current(self._tx, [id for id in ids if ids[id] > 1])
        self._check_place(list(current.values()))
        for row in rows:
            known = row.id in current and current[row.id].version == row.version
            if not known and (ids[row.id] > 1 or slots[row.slot] > 1):
                self._merge(row)

    def without_twins(self, batch: Sequence[Fields]) -> list[Fields]:
        """Those of which the overlay does not have the very same write, under whatever id."""
        rows = [self._row(fields) for fields in batch]
        current = entries.in_slots(self._tx, [row.slot for row in rows])
        known = {(row.slot, row.written, row.content) for row in current}
        return [row._asdict() for row in rows if (row.slot, row.written, row.content) not in known]

    def proposals(self, batch: Sequence[Fields]) -> None:
        """Where the store has a proposal too, the later decision stays."""
        given = self._not_forgotten(batch, "entry")
        if not (rows := [proposal_from(one, self._overlay.id).with_slot() for one in given]):
            return
        known = proposals.with_ids(self._tx, {row.id for row in rows})
        self._check_place(known)
        decided = {(row.id, row.run): row.decided or 0 for row in known}
        later = [row for row in rows if (row.decided or 0) > decided.get((row.id, row.run), 0)]
        proposals.save_decisions(self._tx, later)
        added = transfer.add(self._tx, "proposals", ProposalRow._fields, rows)
        self._added["proposals"] += len(added)
        self.advance_to(max(row.position for row in rows))
        context_index.refresh(self._tx, "entries", added)

    def _not_forgotten(self, batch: Sequence[Fields], id: str = "id") -> list[Fields]:
        """A forgotten entry stays so, also once its history is gone."""
        fingerprints = [forgetting.of_id(fields[id]) for fields in batch]
        until = forgetting.known(self._tx, self.address.instance, fingerprints)
        pairs = zip(batch, fingerprints, strict=True)
        return [fields for fields, its in pairs if fields["written"] > until.get(its, -1)]

    def _merge(self, row: Row) -> None:
        """Of two writes that cannot both be current, the later stays."""
        competing = list(entries.current(self._tx, [row.id]).values())
        past = entries.history(self._tx, [row.id])
        versions = [*competing, *(one.row for one in past)]
        self._check_place(versions)
        if any(other.version == row.version for other in versions):
            return
        endings = [] if competing else [one for one in past if one.how != "superseded"]
        if endings and (last := max(endings, key=lambda one: one.time)).time > row.written:
            self._archive([last._replace(row=row)])  # It was taken out after this write.
            return
        same = same_entries(self._ledger, [row.overlay], [row.agent], row.key, row.text)
        competing += [other for other in same if other.id != row.id and _overlap(row, other)]
        winner = max([*competing, row], key=_age)
        if winner is not row:
            self._archive([self._ending(row, winner)])
            return
        for loser in competing:
            self._ledger.move_to_history(self._ending(loser, row))
        self._insert([row])

    def _ending(self, loser: Row, winner: Row) -> Ended:
        if loser.id != winner.id:
            return Ended(loser, self._ledger.now, self._run, "replaced")
        same = (loser.text, loser.key) == (winner.text, winner.key)
        return Ended(loser, winner.written, winner.stored_in, "renewed" if same else "replaced")

    def _row(self, fields: Fields) -> Row:
        id = self._overlay.id
        row = version_from(fields, id, slot_of(id, fields["agent"], fields["key"], fields["text"]))
        self._overlay.note_times(row)
        return row

    def _check_place(self, rows: Sequence[Row | ProposalRow]) -> None:
        for row in rows:
            if row.overlay != self._overlay.id:
                raise MisplacedError(row.id)

    def _insert(self, rows: Sequence[Row]) -> None:
        self._added["entries"] += len(transfer.add(self._tx, "entries", Row._fields, rows))
        self._index(rows)

    def _archive(self, past: Sequence[Ended]) -> None:
        records = [(*one.row, *one[1:]) for one in past]
        self._added["history"] += len(transfer.add(self._tx, "history", HISTORY_FIELDS, records))
        self._index([one.row for one in past])

    def _index(self, rows: Sequence[Row]) -> None:
        listed = (row.id for row in rows if row.context != self.address.scope or row.merged_from)
        context_index.refresh(self._tx, "entries", listed)


def _age(row: Row) -> tuple[int, int, str]:
    return row.written, max(row.position, row.version), row.id


def _overlap(one: Row, other: Row) -> bool:
    """Whether the earlier was still live at the later write, which would then have replaced it."""
    earlier, later = sorted((one, other), key=_age)
    return earlier.live(later.written)
