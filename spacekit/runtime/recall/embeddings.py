"""Give an index its vectors. That happens at a search, so that `remember` waits for no model."""

from collections.abc import Sequence

from spacekit.runtime.instance import Instance
from spacekit.runtime.recall.snapshot import Item, OverlaySnapshot, SeedSnapshot
from spacekit.search.passages import Passage
from spacekit.search.vectors import Matrix, Scores, Vectors, embed, joined
from spacekit.store import vectors
from spacekit.store.database import batches
from spacekit.text import digest


def cosines(instance: Instance, snapshot: SeedSnapshot | OverlaySnapshot, query: Matrix) -> Scores:
    """The cosine of each slot with the query. Searches by keyword go on meanwhile."""
    found = []
    for segment, start, live in snapshot.spans:
        with segment.embedding:
            held = segment.vectors = segment.vectors or Vectors(len(query))
            for slots in batches([start + at for at in held.lacking(len(live)) if live[at]]):
                items = snapshot.items(slots)
                stored, _ = vectors_of(instance, list(items.values()))
                for slot, its_vectors in zip(items, stored, strict=True):
                    held.add(slot - start, its_vectors)
            found.append(held.cosines(query, len(live)))
    return joined(found)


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
