"""Give an index its vectors. That happens at a search, so that `remember` waits for no model."""

from collections.abc import Sequence

from spacekit.runtime.instance import Instance
from spacekit.runtime.recall.snapshot import NOWHERE, Item, OverlaySnapshot, SeedSnapshot
from spacekit.search.passages import Passage
from spacekit.search.vectors import Matrix, Vectors, embed
from spacekit.store import vectors
from spacekit.store.database import batches
from spacekit.text import digest


def cosines(
    instance: Instance, snapshot: SeedSnapshot | OverlaySnapshot, query: Matrix
) -> list[float]:
    """The cosine of each place with the query. Searches by keyword go on meanwhile."""
    by_slot: list[float] = []
    for segment, places in snapshot.segments:
        with segment.embedding:
            held = segment.vectors = segment.vectors or Vectors(len(query))
            lacking = sorted(set(range(len(places))) - held.slots)
            for slots in batches([slot for slot in lacking if places[slot] != NOWHERE]):
                items = snapshot.items(places[slot] for slot in slots)
                found = dict(zip(items, vectors_of(instance, list(items.values()))[0], strict=True))
                for slot in slots:
                    if stored := found.get(places[slot]):
                        held.add(slot, stored)
            by_slot += held.cosines(query, len(places))
    return list(map(by_slot.__getitem__, snapshot.slots))


def vectors_of(instance: Instance, items: Sequence[Item]) -> tuple[list[bytes], int]:
    """The stored vectors of each item, and how many of the items had to be embedded first."""
    embedder, database = instance.embedder, instance.database
    keyed = list(map(_key_and_text, items))
    wanted = dict(keyed)
    with database.read() as tx:
        stored = vectors.load(tx, instance.name, embedder.name, list(wanted))
    if missing := {key: text for key, text in wanted.items() if key not in stored}:
        distinct = list(dict.fromkeys(missing.values()))
        made = dict(zip(distinct, embed(embedder, distinct), strict=True))
        stored |= (new := {key: made[text] for key, text in missing.items()})
        with database.write() as tx:
            vectors.save(tx, instance.name, embedder.name, new)
    return [stored[key] for key, _ in keyed], len(missing)


def _key_and_text(item: Item) -> tuple[vectors.Key, str]:
    # An entry's key is a label, often an id, and would only blur the meaning of its text.
    id, text = ("", item.searched) if isinstance(item, Passage) else (item.id, item.text)
    return (id, digest(text)), text
