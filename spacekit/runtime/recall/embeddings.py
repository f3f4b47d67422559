"""Give an index its vectors. That happens at a search, so that `remember` waits for no model."""

import math
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from spacekit.core.text import digest
from spacekit.runtime.instance import Instance
from spacekit.runtime.recall.indexes import (
    IndexedItem,
    IndexSnapshot,
    OverlaySnapshot,
    SeedSnapshot,
    SegmentView,
)
from spacekit.search.passages import Passage
from spacekit.search.vectors import Matrix, Scores, Vectors, embed, embed_for_comparing, joined
from spacekit.store import search_index

_TEXTS_AT_ONCE = 100


def cosines(instance: Instance, snapshot: SeedSnapshot | OverlaySnapshot, query: Matrix) -> Scores:
    """The cosine of each slot with the query."""
    found = []
    for span in snapshot.spans:
        with held_vectors(instance, snapshot, span, len(query)) as held:
            found.append(held.cosines(query, len(span.live)))
    return joined(found)


def distinctness(instance: Instance, overlay: OverlaySnapshot, size: int) -> Scores:
    """For each slot, how much less like the other entries it is than the average entry is."""
    if overlay.distinctness is None:
        sums, rows = [], 0
        for span in overlay.spans:
            with held_vectors(instance, overlay, span, size) as held:
                total, number = held.sum_of(span.live)
            sums.append(total)
            rows += number
        likeness = cosines(instance, overlay, np.sum(sums, axis=0) / max(rows, 1))
        overlay.distinctness = likeness[overlay.order].mean() - likeness
    return overlay.distinctness


@contextmanager
def held_vectors(
    instance: Instance,
    snapshot: SeedSnapshot | OverlaySnapshot,
    span: SegmentView,
    size: int,
    deadline: float = math.inf,
) -> Iterator[Vectors]:
    """Of the span's live slots, with `size` numbers each. Searches by keyword go on meanwhile.

    Past the `deadline`, by `time.monotonic`, it raises `TimeoutError`. What is done stays done.
    """
    segment, start, live = span
    with segment.embedding:
        held = segment.vectors = segment.vectors or Vectors(size)
        lacking = [start + at for at in held.lacking(len(live)) if live[at]]
        for first in range(0, len(lacking), _TEXTS_AT_ONCE):
            if time.monotonic() > deadline:
                raise TimeoutError
            items = snapshot.items(lacking[first : first + _TEXTS_AT_ONCE])
            stored, _ = vectors_of(instance, list(items.values()))
            for slot, its_vectors in zip(items, stored, strict=True):
                held.add(slot - start, its_vectors)
        yield held


def vector_size(instance: Instance, snapshots: Iterable[IndexSnapshot]) -> int:
    """The model is asked only if none of the snapshots has a vector yet."""
    held = (span.segment.vectors for snapshot in snapshots for span in snapshot.spans)
    known = next(filter(None, held), None)
    return known.size if known else len(embed_for_comparing(instance.embedder, "size"))


def vectors_of(instance: Instance, items: Sequence[IndexedItem]) -> tuple[list[bytes], int]:
    """The stored vectors of each item, and how many of the items had to be embedded first."""
    embedder, database = instance.embedder, instance.database
    keyed = list(map(_key_and_text, items))
    wanted = dict(keyed)
    with database.read() as tx:
        stored = search_index.load_vectors(tx, instance.name, embedder.name, list(wanted))
    if missing := {key: text for key, text in wanted.items() if key not in stored}:
        distinct = list(dict.fromkeys(missing.values()))
        made = dict(zip(distinct, embed(embedder, distinct), strict=True))
        stored |= (new := {key: made[text] for key, text in missing.items()})
        with database.write() as tx:
            search_index.save_vectors(tx, instance.name, embedder.name, new)
    return [stored[key] for key, _ in keyed], len(missing)


def _key_and_text(item: IndexedItem) -> tuple[search_index.VectorKey, str]:
    # An entry's key is a label, often an id, and would only blur the meaning of its text.
    id, text = ("", item.searched) if isinstance(item, Passage) else (item.id, item.text)
    return (id, digest(text)), text
