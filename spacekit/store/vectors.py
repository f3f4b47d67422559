"""Embeddings, kept by model and text digest so that each text is embedded once.

An entry's vectors also carry its id, so that they go when it is erased. A seed's have none.
"""

from collections.abc import Mapping, Sequence

from spacekit.store.database import Transaction, batches, insert_into, marks

Key = tuple[str, str]
"""An entry's id, or `""` for a seed's passage, and the digest of the text."""

_INSERT = insert_into("vectors", ("instance", "model", "entry", "digest", "data"))


def load(tx: Transaction, instance: str, model: str, keys: Sequence[Key]) -> dict[Key, bytes]:
    found = {}
    for batch in batches(keys):
        ids = [id for id, _ in batch if id]
        wanted = ids or [digest for _, digest in batch]
        which = "entry" if ids else "entry = '' AND digest"
        sql = f"SELECT entry, digest, data FROM vectors WHERE {which} IN ({marks(wanted)})"
        records = tx.run(f"{sql} AND model = ? AND instance = ?", (*wanted, model, instance))
        found.update({(id, digest): bytes(data) for id, digest, data in records})
    return found


def save(tx: Transaction, instance: str, model: str, vectors: Mapping[Key, bytes]) -> None:
    """Skips the entries that have gone meanwhile, since their erasure has already passed.

    It also skips those that a writer has. Writers lock in another order, so waiting could deadlock.
    """
    standing = {""}
    for ids in batches([id for id, _ in vectors if id]):
        sql = f"SELECT id FROM entries WHERE id IN ({marks(ids)}){tx.unless_locked}"
        standing.update(id for (id,) in tx.run(sql, ids))
    rows = [(instance, model, *key, vectors[key]) for key in sorted(vectors) if key[0] in standing]
    tx.many(f"{_INSERT} ON CONFLICT DO NOTHING", rows)
