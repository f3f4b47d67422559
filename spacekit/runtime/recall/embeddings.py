"""Give an index its vectors. That happens at a search, so that `remember` waits for no model."""

from collections.abc import Sequence

from spacekit.runtime.entries.entry import EntryVersion
from spacekit.runtime.instance import Instance
from spacekit.runtime.recall.indexes import MemoryIndex
from spacekit.search.passages import Passage
from spacekit.search.vectors import Vectors, embed
from spacekit.store import vectors
from spacekit.store.database import batches
from spacekit.text import digest


def add_vectors(instance: Instance, indexed: MemoryIndex, dimensions: int) -> None:
    """Give the index's new items their vectors. Searches by keyword go on meanwhile."""
    with indexed.embedding:
        with indexed.lock:
            held = indexed.vectors = indexed.vectors or Vectors(dimensions)
            new_items = indexed.items[len(held) :]
        for items in batches(new_items):
            found = _vectors_of(instance, items)
            with indexed.lock:  # If the index was rebuilt meanwhile, `held` is no longer its own.
                for stored in found:
                    held.add(stored)


def _vectors_of(
    instance: Instance, items: Sequence[Passage | EntryVersion | None]
) -> list[bytes | None]:
    """Load the stored vectors, and embed the texts that have none."""
    embedder, database = instance.embedder, instance.database
    keyed = [_key_and_text(item) if item else None for item in items]
    wanted = dict(filter(None, keyed))
    with database.read() as tx:
        stored = vectors.load(tx, instance.name, embedder.name, list(wanted))
    if missing := {key: text for key, text in wanted.items() if key not in stored}:
        distinct = list(dict.fromkeys(missing.values()))
        made = dict(zip(distinct, embed(embedder, distinct), strict=True))
        stored |= (new := {key: made[text] for key, text in missing.items()})
        with database.write() as tx:
            vectors.save(tx, instance.name, embedder.name, new)
    return [stored[pair[0]] if pair else None for pair in keyed]


def _key_and_text(item: Passage | EntryVersion) -> tuple[vectors.Key, str]:
    # An entry's key is a label, often an id, and would only blur the meaning of its text.
    id, text = ("", item.searched) if isinstance(item, Passage) else (item.id, item.text)
    return (id, digest(text)), text
