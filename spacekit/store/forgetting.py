"""What becomes of a forgotten entry: its texts get a time to go, and fingerprints of it stay.

The fingerprints keep an import or a repeated moving in from bringing it back once its history is
gone. That of its id has the time of its last write, and that of a key when it was last stated.
The hashes that the functions `of_...` give are a stored format.
"""

from collections.abc import Collection, Iterable

from spacekit.core.text import digest, hash64
from spacekit.store import entries, merges
from spacekit.store.database import (
    Transaction,
    run_in_batches,
    send_in_batches,
)
from spacekit.store.proposals import ProposalRow
from spacekit.store.rows import Address, Row

_NOTE = (
    "INSERT INTO forgotten (instance, fingerprint, time) VALUES (?, ?, ?) "
    "ON CONFLICT (instance, fingerprint) DO UPDATE SET time = excluded.time "
    "WHERE forgotten.time < excluded.time"
)


def of_id(id: str) -> int:
    return hash64(f"id\0{id}")


def of_fact(address: Address, writer: str, key: str | None, text: str) -> int:
    """The same in every instance. With an empty text, it stands for any text under the key."""
    return hash64("\0".join(["fact", *address[1:], writer, key or "", text]))


def of_version(address: Address, row: Row | ProposalRow) -> int:
    """The same for a version and its copies, and for nothing that another caller has said."""
    return hash64(f"version\0{of_fact(address, row.agent, row.key, row.text or '')}\0{row.context}")


def id_of_copy(instance: str, id: str) -> str:
    """An id is unique in a store. This one is the same each time, so a repeat adds nothing."""
    return digest(f"{instance}\0{id}")[:16]


def versions_to_forget(tx: Transaction, id: str) -> list[Row]:
    """Those of the entry, and of the parts that were merged into it, which say the same."""
    own = entries.all_versions(tx, [id])
    return own + entries.all_versions(tx, merges.still_merged_parts(tx, own) - {id})


def schedule(tx: Transaction, id: str, address: Address, due: int) -> None:
    rows = versions_to_forget(tx, id)
    sooner = "due = ? WHERE (due IS NULL OR due > ?) AND"
    ids = {row.id for row in rows}
    send_in_batches(tx, f"UPDATE history SET {sooner} id IN", ids, due, due)
    send_in_batches(tx, f"UPDATE proposals SET {sooner} entry IN", ids, due, due)
    note(tx, ((address.instance, *one) for one in _fingerprints(rows, address).items()))


def take_back(tx: Transaction, row: Row, address: Address) -> None:
    """Call for a version that is about to be current again."""
    if not known(tx, address.instance, [of_id(row.id)]):
        return
    own = [*entries.all_versions(tx, [row.id]), row]
    rows = own + entries.all_versions(tx, merges.still_merged_parts(tx, own))
    ids = {row.id for row in rows}
    send_in_batches(tx, "UPDATE history SET due = NULL WHERE id IN", ids)
    send_in_batches(tx, "UPDATE proposals SET due = expires WHERE entry IN", ids)
    tx.many(
        "DELETE FROM forgotten WHERE instance = ? AND fingerprint = ?",
        [(address.instance, one) for one in _fingerprints(rows, address)],
    )


def note(tx: Transaction, rows: Iterable[tuple[str, int, int]]) -> None:
    """Each row is an instance, a fingerprint and its time."""
    tx.many(_NOTE, rows)


def known(tx: Transaction, instance: str, wanted: Collection[int]) -> dict[int, int]:
    """Those of these fingerprints that are of forgotten entries, each with its time."""
    sql = "SELECT fingerprint, time FROM forgotten WHERE instance = ? AND fingerprint IN"
    return dict(run_in_batches(tx, sql, wanted, instance))


def _fingerprints(rows: Iterable[Row], address: Address) -> dict[int, int]:
    times: dict[int, int] = {}
    for row in rows:
        found = {of_id(row.id): row.written}
        if row.key:
            found[of_fact(address, row.agent, row.key, "")] = row.stated
        times |= {one: max(time, times.get(one, 0)) for one, time in found.items()}
    return times
