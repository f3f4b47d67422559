"""From an erasure to its record, and from a record back to what it covers in this store."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from spacekit.runtime.admin.erase_survey import Survey, survey
from spacekit.runtime.erasures import ErasedEntry, Erasures, Record, Target, hashed
from spacekit.store import context_index, entries, fingerprints, merges, overlays, proposals
from spacekit.store.context_index import Pair
from spacekit.store.database import Transaction
from spacekit.store.erasures import ALL_INSTANCES
from spacekit.store.listing import Selection, overlays_of
from spacekit.store.proposals import ProposalRow
from spacekit.store.rows import FOREVER, Row


def target_of(tx: Transaction, wanted: Selection, found: Survey) -> Target:
    """Call before anything is deleted."""
    entry = _erased_entry(tx, wanted.entry, found) if wanted.entry else None
    return Target(hashed(wanted.context), wanted.memories, wanted.agents, entry, wanted.exact)


def _erased_entry(tx: Transaction, id: str, found: Survey) -> ErasedEntry:
    versions = entries.versions(tx, [(one.id, one.version) for one in found.versions]).values()
    proposed = proposals.with_ids(tx, {one.id for one in found.proposals})
    rows: list[Row | ProposalRow] = [*versions, *proposed]
    held = filter(None, (overlays.by_id(tx, one) for one in sorted({row.overlay for row in rows})))
    if not (addresses := {overlay.id: overlay.address for overlay in held}):
        return ErasedEntry(id)
    prints = set[int]()
    for row in rows:
        address = addresses[row.overlay]
        prints.add(fingerprints.of_version(address, row))
        said = {(row.key, row.text or ""), (row.key, ""), (None, row.text or "")} - {(None, "")}
        prints.update(fingerprints.of_fact(address, row.agent, *one) for one in said)
    parts = merges.still_merged_parts(tx, [row for row in versions if row.id == id]) - {id}
    home = next((addresses[row.overlay] for row in rows if row.id == id), address)
    return ErasedEntry(
        id,
        tuple(sorted(parts)),
        tuple(sorted({row.id for row in versions} - parts - {id})),
        tuple(found.writing_runs()),
        tuple(sorted(prints)),
        home.memory,
        hashed(json.loads(home.scope)),
    )


def selections(
    tx: Transaction, records: Sequence[Record], instances: Sequence[str]
) -> Iterator[Selection]:
    """What to erase in these instances, for records that were made in another store."""
    for record in records:
        for instance in filter(record.is_for, instances):
            if wanted := _selection(tx, record, instance):
                yield from (wanted._replace(entry=id) for id in _own_ids(record, instance))
    yield from _copies(tx, records, instances)


def _own_ids(record: Record, instance: str) -> Sequence[str | None]:
    """An entry that was gone at its erasure has no fingerprints, so its copy goes by its id."""
    if not (entry := record.target.entry):
        return [None]
    derived = [] if entry.fingerprints else [fingerprints.id_of_copy(instance, entry.id)]
    return [entry.id, *entry.parts, *derived]


def copies_of_id(tx: Transaction, id: str, instances: Sequence[str]) -> dict[str, str]:
    """The id of each copy of an entry, with its instance. The entry itself may be long gone."""
    found, records = {}, []
    for instance in instances:
        for one in (id, fingerprints.id_of_copy(instance, id)):
            wanted = Selection(instance, entry=one)
            if (there := survey(tx, wanted)).versions or there.proposals:
                found[one] = instance
                records.append(
                    Record.of(target_of(tx, wanted, there).as_row(ALL_INSTANCES, FOREVER))
                )
    # A merge goes with its part. Erasing it by its own id would take its other parts too.
    merged = {id for one in records if one.target.entry for id in one.target.entry.merges}
    for copy in _copies(tx, records, instances):
        if copy.entry and copy.entry not in merged:
            found[copy.entry] = copy.instance
    found.pop(id, None)
    return found


def _copies(
    tx: Transaction, records: Sequence[Record], instances: Sequence[str]
) -> list[Selection]:
    """The entries that are copies of erased ones. Each overlay that may have some is read once."""
    homes = defaultdict[tuple[str, tuple[tuple[str, int], ...]], list[Record]](list)
    for record in records:
        if (entry := record.target.entry) and entry.memory:
            homes[entry.memory, tuple(entry.scope.items())].append(record)
    found = {}
    for (memory, scope), its_records in homes.items():
        if (values := _values(tx, dict(scope))) is None:
            continue
        known = Erasures(its_records)
        for instance in instances:
            for overlay in overlays_of(tx, Selection(instance, (memory,), context=values)):
                for row in entries.of_overlay(tx, overlay.id):
                    for record in known.of_version(overlay.address, row):
                        one = _selection(tx, record, instance)
                        if one and _is_a_copy(record, row):
                            found[row.id] = one._replace(entry=row.id)
    return list(found.values())


def _is_a_copy(record: Record, row: Row) -> bool:
    """Erasing by the record's own ids takes its parts, and the merges that it went into."""
    entry = record.target.entry
    return bool(entry and row.id not in (entry.id, *entry.parts, *entry.merges))


def _selection(tx: Transaction, record: Record, instance: str) -> Selection | None:
    target = record.target
    if (context := _values(tx, target.context)) is None:
        return None
    filters = target.memories, target.agents, context
    return Selection(instance, *filters, stated_until=record.row.time, exact=target.exact)


def _values(tx: Transaction, hashes: Mapping[str, int]) -> dict[str, str] | None:
    """The context behind some hashes. None if the store has no row with one of them."""
    values = {}
    for key, hash in hashes.items():
        if (value := context_index.value_of(tx, Pair(key, hash))) is None:
            return None
        values[key] = value
    return values
