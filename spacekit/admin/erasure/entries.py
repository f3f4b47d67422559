"""Erase versions of entries, and set right what other writers have on top of them or below."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from operator import itemgetter

from spacekit.admin.erasure.what_is_erased import ErasureSurvey
from spacekit.core.text import canonical_json
from spacekit.runtime.bindings import Renames
from spacekit.runtime.entries.duplicates import live_duplicate, slot_of
from spacekit.runtime.entries.entry import metadata_in
from spacekit.runtime.tracing.audit import Action
from spacekit.store import context_index, entries, merges, overlays, search_index
from spacekit.store.database import Transaction, batches
from spacekit.store.deleting import statements
from spacekit.store.deleting.statements import FoundVersion
from spacekit.store.rows import Row


class EntryEraser:
    def __init__(
        self, act: Action, renames: Renames, found: ErasureSurvey, restores_parts: bool = False
    ) -> None:
        """With `restores_parts`, the other parts of an erased merge return at once. That is for an
        erasure that no operator sees, who could otherwise undo the merge.
        """
        self._restores_parts = restores_parts
        self._act, self._tx, self._ledger = act, act.tx, act.ledger
        self._renames, self._found = renames, found

    def erase(self, left_out: Iterable[Row] = ()) -> set[str]:
        """Returns the runs whose merges went with a part, and left other parts in history.

        `left_out` are the current versions that an import has kept out, and so has uncovered.
        """
        by_entry = defaultdict[str, list[FoundVersion]](list)
        for version in self._found.versions:
            by_entry[version.id].append(version)
        on_top = [version.id for version in self._found.versions if version.table == "entries"]
        current = sorted(entries.current(self._tx, on_top).values(), key=lambda row: row.id)
        # Their parts are found through versions that are about to go.
        parts = {
            row.id: {part.id for part in merges.all_parts(self._tx, [row])}
            for row in (*current, *left_out)
        }
        for row in current:
            self._ledger.delete(row)
        statements.drop_history(
            self._tx, [(v.id, v.version) for v in self._found.versions if v.table == "history"]
        )
        statements.drop_derived(self._tx, list(self._found.overlays), by_entry)
        changed: list[Row] = []
        for ids in batches(sorted(by_entry)):
            erased = [version for id in ids for version in by_entry[id]]
            for stripped, is_current in _without_inherited(self._tx, erased):
                self._strip(stripped, is_current)
                changed.append(stripped)
        touched = list({*self._found.overlays, *(row.overlay for row in changed)})
        search_index.spoil(self._tx, touched, {row.id for row in changed})
        search_index.drop_spoiled(self._tx, touched)
        broken_merges = self._restore_covered(parts)
        statements.drop_if_empty(self._tx, list(self._found.overlays))
        return broken_merges

    def _strip(self, stripped: Row, is_current: bool) -> None:
        self._ledger.hold_id(stripped.overlay)
        if not is_current:
            statements.strip_past(self._tx, stripped)
            return
        self._ledger.delete(entries.current(self._tx, [stripped.id])[stripped.id])
        self._ledger.restore(stripped)
        if self._has_duplicate(stripped):
            self._ledger.remove(stripped, self._act.id, "forgotten")

    def _restore_covered(self, parts: dict[str, set[str]]) -> set[str]:
        """Where callers share an overlay, an erased write may have covered someone else's.

        `parts` has each entry whose current version was erased, with the ids of its parts.
        """
        last = entries.last_ended(self._tx, set(parts).union(*parts.values()))
        erased_ids, broken_merges = {version.id for version in self._found.versions}, set[str]()
        for id, its_parts in parts.items():
            below, merged = last.get(id), [last[part] for part in its_parts if part in last]
            merged = [past for past in merged if past.how == "merged"]
            if below and below.how in ("replaced", "renewed"):
                self._restore(below.row)
                if below.row.merged_from:  # The merge is back, so its parts are not missed.
                    continue
            if below in merged and erased_ids.isdisjoint(its_parts - {id}):
                for past in merged:  # Only whoever merged them is erased.
                    if below and past.run == below.run:
                        self._restore(past.row)
            elif self._restores_parts:
                rows = [past.row for past in merged]
                inner = {
                    p.id for r in rows for p in merges.all_parts(self._tx, [r]) if p.id != r.id
                }
                for row in rows:
                    if row.id not in inner and not entries.current(self._tx, [row.id]):
                        self._restore(row)
            elif merged:
                broken_merges.add(max(merged, key=lambda past: past.time).run)
        return broken_merges

    def _restore(self, row: Row) -> None:
        if not self._has_duplicate(row):
            self._ledger.restore(row)

    def _has_duplicate(self, row: Row) -> bool:
        """Holds the row's overlay, as a merge can reach from one of its names to another."""
        overlay = self._ledger.hold_id(row.overlay)
        addresses = self._renames.addresses(overlay.address) if overlay else []
        group, writers = overlays.find(self._tx, addresses), self._renames.writers(row.agent)
        return bool(live_duplicate(self._ledger, group, writers, row))


def _without_inherited(
    tx: Transaction, erased: Sequence[FoundVersion]
) -> Iterator[tuple[Row, bool]]:
    """The versions that inherited a key or metadata from the erased ones, with that taken out.

    A replacement keeps the entry's key and metadata, which may be an erased writer's words. Each
    version comes with whether it is its entry's current one.
    """
    erased_by_id = defaultdict[str, list[FoundVersion]](list)
    for version in erased:
        if version.key or version.own_metadata:
            erased_by_id[version.id].append(version)
    ids = new = set(erased_by_id)
    while new := context_index.merged_from(tx, list(new)) - ids:
        ids |= new
    current, remaining = entries.current(tx, ids), defaultdict[str, list[Row]](list)
    for row in (*(past.row for past in entries.history(tx, ids)), *current.values()):
        remaining[row.id].append(row)
    for id, rows in remaining.items():
        rows.sort(key=lambda row: row.version)
        parts = {part.id for part in merges.all_parts(tx, rows)} - {id}
        from_parts = [
            one._replace(version=0) for part in parts for one in erased_by_id.get(part, ())
        ]
        for row in _stripped(rows, from_parts + erased_by_id.get(id, [])):
            yield row, id in current and current[id].version == row.version


def _stripped(rows: list[Row], erased: list[FoundVersion]) -> Iterator[Row]:
    """`rows` are one entry's remaining versions, oldest first."""
    keys = _ErasedWords((one.version, [one.key] if one.key else []) for one in erased)
    pairs = _ErasedWords((one.version, metadata_in(one.own_metadata).items()) for one in erased)
    for row in rows:
        kept, metadata = row, metadata_in(row.metadata)
        if keys.inherited([row.key], row.version, row.own_key):
            kept = kept._replace(key=None, slot=slot_of(row.overlay, row.agent, None, row.text))
        if lost := pairs.inherited(metadata.items(), row.version, row.own_metadata):
            rest = dict(metadata.items() - lost)
            kept = kept._replace(metadata=canonical_json(rest) if rest else None)
        if kept != row:
            yield kept


class _ErasedWords:
    """The keys, or the pairs of metadata, that only erased versions of one entry gave."""

    def __init__(self, given: Iterable[tuple[int, Iterable[Hashable]]]) -> None:
        self._first_given: dict[Hashable, int] = {}
        for version, words in sorted(given, key=itemgetter(0), reverse=True):
            self._first_given |= dict.fromkeys(words, version)

    def inherited(self, words: Iterable[Hashable], version: int, is_own: int) -> set[Hashable]:
        """Those `words` of a remaining version that came from erased ones. Ask oldest first."""
        found = self._first_given.keys() & set(words)
        for word in found:
            if is_own or version < self._first_given[word]:
                del self._first_given[word]  # From here on, it is someone else's word too.
        return found & self._first_given.keys()
