"""Erase versions of entries, and set right what other writers have on top of them or below."""

from collections import defaultdict
from collections.abc import Iterable

from spacekit.runtime.admin.erase_survey import Survey
from spacekit.runtime.entries.duplicates import live_duplicate, slot_of
from spacekit.runtime.renames import Renames
from spacekit.runtime.tracing.audit import Action
from spacekit.store import deleting, entries, overlays
from spacekit.store.database import batches
from spacekit.store.deleting import FoundVersion
from spacekit.store.rows import Row


class EntryEraser:
    def __init__(self, act: Action, renames: Renames, found: Survey) -> None:
        self._act, self._tx, self._ledger = act, act.tx, act.ledger
        self._renames, self._found = renames, found

    def erase(self) -> None:
        by_entry = defaultdict[str, list[FoundVersion]](list)
        for version in self._found.versions:
            by_entry[version.id].append(version)
        uncovered: list[str] = []
        for ids in batches(sorted(by_entry)):
            versions = [version for id in ids for version in by_entry[id]]
            current = entries.current(self._tx, [v.id for v in versions if v.table == "entries"])
            for row in current.values():
                self._ledger.delete(row)
            past = [(v.id, v.version) for v in versions if v.table == "history"]
            deleting.drop_history(self._tx, past)
            deleting.drop_derived(self._tx, ids)
            uncovered += current
        for ids in batches(sorted(by_entry)):
            self._drop_inherited_keys(version for id in ids for version in by_entry[id])
        self._restore_covered(uncovered)
        deleting.drop_if_empty(self._tx, list(self._found.overlays))

    def _drop_inherited_keys(self, erased: Iterable[FoundVersion]) -> None:
        """A replacement by id keeps the entry's key, which may be the erased writer's word."""
        first_erased: dict[tuple[str, str | None], int] = {}
        for one in sorted(erased, key=lambda version: version.version):
            if one.key:
                first_erased.setdefault((one.id, one.key), one.version)
        ids = {id for id, _ in first_erased}
        current = entries.current(self._tx, ids)
        rows = [*(past.row for past in entries.history(self._tx, ids)), *current.values()]
        for row in sorted(rows, key=lambda row: row.version):
            if (first := first_erased.get((row.id, row.key))) is None:
                continue
            if row.own_key or row.version < first:  # From here on, the key is someone else's too.
                del first_erased[row.id, row.key]
            else:
                self._drop_key(row, is_current=row is current.get(row.id))

    def _drop_key(self, row: Row, is_current: bool) -> None:
        keyless = row._replace(key=None, slot=slot_of(row.overlay, row.agent, None, row.text))
        if not is_current:
            deleting.drop_past_key(self._tx, keyless)
            return
        self._ledger.delete(row)
        self._ledger.restore(keyless)
        if self._has_duplicate(keyless):
            self._ledger.remove(keyless, self._act.id, "forgotten")

    def _restore_covered(self, ids: list[str]) -> None:
        """Where callers share an overlay, an erased write may have covered someone else's."""
        pasts = entries.history(self._tx, ids)
        for past in {past.row.id: past for past in pasts if past.how != "undone"}.values():
            if past.how in ("replaced", "renewed") and not self._has_duplicate(past.row):
                self._ledger.restore(past.row)

    def _has_duplicate(self, row: Row) -> bool:
        addresses = self._renames.addresses(self._found.overlays[row.overlay].address)
        group, writers = overlays.find(self._tx, addresses), self._renames.writers(row.agent)
        return bool(live_duplicate(self._ledger, group, writers, row))
