"""Add imported entries and history to an overlay that may be in use."""

from collections import Counter
from collections.abc import Sequence

from spacekit.store import entries, overlays, transfer
from spacekit.store.database import Transaction, marks
from spacekit.store.ledger import Ledger
from spacekit.store.rows import COLUMNS, HISTORY_FIELDS, Address, Ended, Row, slot_of
from spacekit.store.transfer import Fields


class MisplacedError(Exception):
    """The store has the entry with this id in another overlay."""


class Merger:
    """Holds one overlay. Its totals are true again after `close`."""

    def __init__(
        self, tx: Transaction, now: int, run: str, address: Address, added: Counter[str]
    ) -> None:
        self.address = address
        self._tx, self._run, self._added = tx, run, added
        self._ledger = Ledger(tx, now)
        added["overlays"] += not overlays.find(tx, [address])
        [self._overlay] = self._ledger.hold([address], create=True)

    def reach(self, position: int) -> None:
        """Later writes must come after all that is imported."""
        self._overlay.position = max(self._overlay.position, position)

    def close(self) -> None:
        with self._ledger:
            self._ledger.recount(self._overlay)

    def history(self, batch: Sequence[Fields]) -> None:
        past = [Ended(self._row(f), f["ended"], f["ended_by"], f["ended_how"]) for f in batch]
        current = entries.current(self._tx, {one.row.id for one in past})
        self._check_place(list(current.values()))
        versions = {(row.id, row.version) for row in current.values()}
        self._archive([one for one in past if (one.row.id, one.row.version) not in versions])

    def entries(self, batch: Sequence[Fields]) -> None:
        """Most rows meet nothing in the store, and go in with one statement."""
        rows = [self._row(fields) for fields in batch]
        ids, slots = Counter(row.id for row in rows), Counter(row.slot for row in rows)
        for table in ("entries", "history"):
            sql = f"SELECT DISTINCT id FROM {table} WHERE id IN ({marks(ids)})"
            ids.update(id for (id,) in self._tx.run(sql, list(ids)))
        sql = f"SELECT slot FROM entries WHERE slot IN ({marks(slots)})"
        slots.update(slot for (slot,) in self._tx.run(sql, list(slots)))
        self._insert([row for row in rows if ids[row.id] == slots[row.slot] == 1])
        current = entries.current(self._tx, [id for id in ids if ids[id] > 1])
        self._check_place(list(current.values()))
        for row in rows:
            known = row.id in current and current[row.id].version == row.version
            if not known and (ids[row.id] > 1 or slots[row.slot] > 1):
                self._merge(row)

    def _merge(self, row: Row) -> None:
        """Of two writes that cannot both be current, the later stays."""
        sql = f"SELECT {COLUMNS} FROM entries WHERE id = ?"
        rivals = [Row._make(record) for record in self._tx.run(sql, (row.id,))]
        past = entries.history(self._tx, [row.id])
        versions = [*rivals, *(one.row for one in past)]
        self._check_place(versions)
        if any(other.version == row.version for other in versions):
            return
        if not rivals and past and (last := max(past, key=lambda one: one.time)).time > row.written:
            self._archive([last._replace(row=row)])  # It was taken out after this write.
            return
        rivals += [other for other in entries.in_slot(self._tx, row.slot) if _clash(row, other)]
        winner = max([*rivals, row], key=_age)
        if winner is not row:
            self._archive([self._ending(row, winner)])
            return
        for rival in rivals:
            self._tx.run("DELETE FROM entries WHERE id = ?", (rival.id,))
            self._ledger.archive(self._ending(rival, row))
        self._insert([row])

    def _ending(self, loser: Row, winner: Row) -> Ended:
        if loser.id != winner.id:
            return Ended(loser, self._ledger.now, self._run, "replaced")
        same = (loser.text, loser.key) == (winner.text, winner.key)
        return Ended(loser, winner.written, winner.run, "renewed" if same else "replaced")

    def _row(self, fields: Fields) -> Row:
        id = self._overlay.id
        slot = slot_of(id, fields["agent"], fields["key"], fields["text"])
        self.reach(max(fields["position"], fields["version"]))
        # Of history too, since pruning passes over an overlay where nothing ever expires.
        self._overlay.last_expiry = max(self._overlay.last_expiry, fields["expires"] or 0)
        return Row(overlay=id, slot=slot, **{n: fields[n] for n in transfer.COLUMNS["entries"]})

    def _check_place(self, rows: Sequence[Row]) -> None:
        for row in rows:
            if row.overlay != self._overlay.id:
                raise MisplacedError(row.id)

    def _insert(self, rows: Sequence[Row]) -> None:
        self._added["entries"] += len(transfer.add(self._tx, "entries", Row._fields, rows))

    def _archive(self, past: Sequence[Ended]) -> None:
        records = [(*one.row, *one[1:]) for one in past]
        self._added["history"] += len(transfer.add(self._tx, "history", HISTORY_FIELDS, records))


def _age(row: Row) -> tuple[int, int, str]:
    return row.written, row.position, row.id


def _clash(one: Row, other: Row) -> bool:
    """Whether one store would have made the later write replace the earlier."""
    earlier, later = sorted((one, other), key=_age)
    alike = one.is_same(other.overlay, other.agent, other.key, other.text)
    return alike and one.id != other.id and earlier.live(later.written)
