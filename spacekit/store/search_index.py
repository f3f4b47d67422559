"""What search keeps in the store: the index of each large overlay, and embeddings.

An index is made of segments, each with the words of some entries. A segment's words never change.
It is saved and dropped only while its overlay is locked.

Vectors are kept by model and text digest, so that each text is embedded once. An entry's vectors
also carry its id, so that they go when it is erased. A seed's have none.
"""

import os
from collections.abc import Collection, Mapping, Sequence, Set
from typing import NamedTuple

from spacekit.store.database import (
    Transaction,
    batches,
    insert_into,
    marks,
    run_in_batches,
)
from spacekit.store.overlays import lock_if_free

UNCHECKED = -1
"""The `epoch` of a segment that must be compared with the overlay before it is trusted."""

HOLDS_DELETED_WORDS = "spoiled = 1 AND pages > 0"

_MOST_PAGES = 1 << 20
"""A page's id is its segment's plus its number, so segments' ids lie this far apart."""


VectorKey = tuple[str, str]
"""An entry's id, or `""` for a seed's passage, and the digest of the text."""

_INSERT_VECTOR = insert_into("vectors", ("instance", "model", "entry", "digest", "data"))


class SegmentRow(NamedTuple):
    id: int
    overlay: int
    pages: int
    entries: str
    """The id of the entry in each slot, with spaces between."""
    facts: bytes
    """What a search must know of each slot besides its words."""
    position: int = UNCHECKED
    epoch: int = UNCHECKED
    """The overlay's `position` and `epoch` when its segments last covered all of it."""
    gone: str = ""
    """The slots whose entries had been replaced or removed by then, with spaces between."""
    spoiled: int = 0
    """1 if it has words of entries that were deleted for good, and so must be built again."""


_INSERT_SEGMENT = insert_into("segments", SegmentRow._fields)


def of_overlay(tx: Transaction, overlay: int) -> list[SegmentRow]:
    sql = f"SELECT {', '.join(SegmentRow._fields)} FROM segments WHERE overlay = ? ORDER BY id"
    return list(map(SegmentRow._make, tx.run(sql, (overlay,))))


def ids_of(tx: Transaction, overlay: int) -> set[int]:
    return {id for (id,) in tx.run("SELECT id FROM segments WHERE overlay = ?", (overlay,))}


def read_pages(tx: Transaction, wanted: Sequence[tuple[int, int]]) -> dict[tuple[int, int], bytes]:
    """By the id of its segment and its number, each wanted page that is still there."""
    ids = [segment + number for segment, number in wanted]
    pages = run_in_batches(tx, "SELECT id, data FROM segment_pages WHERE id IN", ids)
    return {(id - id % _MOST_PAGES, id % _MOST_PAGES): bytes(data) for id, data in pages}


def add_segment(
    tx: Transaction, overlay: int, entries: Sequence[str], facts: bytes, pages: Sequence[bytes]
) -> int:
    """Returns the id."""
    id = _new_id()
    row = SegmentRow(id, overlay, len(pages), " ".join(entries), facts)
    tx.send(_INSERT_SEGMENT, row)
    tx.many(insert_into("segment_pages", ("id", "data")), enumerate(pages, id))
    return id


def _new_id() -> int:
    """Random, so that nothing cached about another segment can match."""
    return (int.from_bytes(os.urandom(8)) >> 1) // _MOST_PAGES * _MOST_PAGES


def mark_checked(tx: Transaction, id: int, position: int, epoch: int, gone: Sequence[int]) -> None:
    sql = "UPDATE segments SET position = ?, epoch = ?, gone = ? WHERE id = ?"
    tx.send(sql, (position, epoch, " ".join(map(str, gone)), id))


def drop(tx: Transaction, ids: Collection[int]) -> None:
    ranges = [(id, id + _MOST_PAGES - 1) for id in ids]
    tx.many("DELETE FROM segment_pages WHERE id BETWEEN ? AND ?", ranges)
    tx.many("DELETE FROM segments WHERE id = ?", [(id,) for id in ids])


def drop_of_overlays(tx: Transaction, overlays: Sequence[int]) -> None:
    drop(tx, [id for id, _, _ in _in_overlays(tx, overlays)])


def spoil(tx: Transaction, overlays: Sequence[int], entries: Set[str]) -> None:
    """Mark each segment with words of any version of these entries. It can still be searched."""
    for id, _, spoiled in _in_overlays(tx, overlays) if entries else ():
        if not spoiled:
            [(held,)] = tx.run("SELECT entries FROM segments WHERE id = ?", (id,))
            if not entries.isdisjoint(held.split()):
                tx.send("UPDATE segments SET spoiled = 1 WHERE id = ?", (id,))


def drop_spoiled(tx: Transaction, overlays: Sequence[int]) -> None:
    for id, overlay, spoiled in _in_overlays(tx, overlays):
        if spoiled:
            _replace_by_empty(tx, id, overlay)


def drop_one_spoiled(tx: Transaction) -> bool:
    """Drop a spoiled segment of any overlay that is not locked. False if there was none."""
    sql = f"SELECT id, overlay FROM segments WHERE {HOLDS_DELETED_WORDS} LIMIT 1"
    for id, overlay in tx.run(sql):
        if lock_if_free(tx, overlay) and id in ids_of(tx, overlay):
            _replace_by_empty(tx, id, overlay)
            return True
    return False


def _replace_by_empty(tx: Transaction, id: int, overlay: int) -> None:
    """The empty segment tells readers that entries are missing."""
    drop(tx, [id])
    tx.send(_INSERT_SEGMENT, SegmentRow(_new_id(), overlay, 0, "", b"", spoiled=1))


def _in_overlays(tx: Transaction, overlays: Sequence[int]) -> list[tuple[int, int, int]]:
    select = "SELECT id, overlay, spoiled FROM segments WHERE overlay IN"
    return run_in_batches(tx, select, overlays)


def spoiled_overlays(tx: Transaction) -> list[int]:
    """The overlays with a spoiled segment, in all instances."""
    return [id for (id,) in tx.run("SELECT DISTINCT overlay FROM segments WHERE spoiled = 1")]


def stored_bytes(tx: Transaction, overlay: int) -> int:
    """The size of an overlay's index, without what the database adds to each row."""
    of_pages = "SELECT sum(length(data)) FROM segment_pages p WHERE p.id BETWEEN s.id AND s.id + ?"
    sizes = f"length(entries) + length(facts) + length(gone) + coalesce(({of_pages}), 0)"
    sql = f"SELECT coalesce(sum({sizes}), 0) FROM segments s WHERE overlay = ?"
    return int(tx.run(sql, (_MOST_PAGES - 1, overlay))[0][0])


def load_vectors(
    tx: Transaction, instance: str, model: str, keys: Sequence[VectorKey]
) -> dict[VectorKey, bytes]:
    found = {}
    for batch in batches(keys):
        ids = [id for id, _ in batch if id]
        wanted = ids or [digest for _, digest in batch]
        which = "entry" if ids else "entry = '' AND digest"
        sql = f"SELECT entry, digest, data FROM vectors WHERE {which} IN ({marks(wanted)})"
        records = tx.run(f"{sql} AND model = ? AND instance = ?", (*wanted, model, instance))
        found.update({(id, digest): bytes(data) for id, digest, data in records})
    return found


def save_vectors(
    tx: Transaction, instance: str, model: str, vectors: Mapping[VectorKey, bytes]
) -> None:
    """Skips the entries that have gone meanwhile, since their erasure has already passed.

    It also skips those that a writer has. Writers lock in another order, so waiting could deadlock.
    """
    existing = {""}
    for ids in batches([id for id, _ in vectors if id]):
        sql = f"SELECT id FROM entries WHERE id IN ({marks(ids)}){tx.unless_locked}"
        existing.update(id for (id,) in tx.run(sql, ids))
    rows = [(instance, model, *key, vectors[key]) for key in sorted(vectors) if key[0] in existing]
    tx.many(f"{_INSERT_VECTOR} ON CONFLICT DO NOTHING", rows)
