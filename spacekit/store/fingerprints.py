"""Hashes by which a store knows an entry again once its text is gone. They are a stored format."""

from spacekit.store.proposals import ProposalRow
from spacekit.store.rows import Address, Row
from spacekit.text import digest, hash64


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
