"""The records of bearer tokens. A token itself is never stored, only its hash."""

from collections.abc import Mapping
from typing import NamedTuple

from spacekit.store import context_index
from spacekit.store.database import Transaction, insert_into


class TokenRow(NamedTuple):
    id: str
    hash: str
    instance: str
    agent: str
    """Empty for an operator's token."""
    context: str
    label: str | None
    created: int
    expires: int | None
    review: int
    any_keys: str = "[]"
    """A JSON list."""
    role: str | None = None
    actor: str | None = None
    own_entries: int = 0


_COLUMNS = ", ".join(TokenRow._fields)


def create(tx: Transaction, token: TokenRow) -> None:
    tx.run(insert_into("tokens", TokenRow._fields), token)
    context_index.add(tx, "tokens", token.id, token.context)


def with_hash(tx: Transaction, hash: str) -> TokenRow | None:
    records = tx.run(f"SELECT {_COLUMNS} FROM tokens WHERE hash = ?", (hash,))
    return next(map(TokenRow._make, records), None)


def matching(
    tx: Transaction, instance: str, agents: tuple[str, ...], context: Mapping[str, str]
) -> list[TokenRow]:
    """The tokens that match, newest first, expired ones too."""
    where = context_index.owned_by(tx, "tokens", instance, agents, context)
    sql = f"SELECT {_COLUMNS} FROM tokens WHERE {where} ORDER BY created DESC, id"
    return [TokenRow._make(record) for record in tx.run(sql, where.values)]


def delete(tx: Transaction, instance: str, id: str) -> TokenRow | None:
    sql = f"DELETE FROM tokens WHERE id = ? AND instance = ? RETURNING {_COLUMNS}"
    if deleted := next(map(TokenRow._make, tx.run(sql, (id, instance))), None):
        context_index.drop(tx, "tokens", [id])
    return deleted
