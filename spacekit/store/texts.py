"""Seeds, instructions and protocols, each kept once by digest so that past prompts replay."""

from collections.abc import Collection, Mapping

from spacekit.store.database import Transaction, marks

STALE = 24 * 3600 * 1_000_000
"""`used` may lag the last use by this much, so that most runs write nothing here."""


def keep(tx: Transaction, instance: str, bodies: Mapping[str, str], now: int) -> None:
    """Make sure that each body is stored under its digest."""
    fresh = _select(tx, "used", instance, bodies)
    tx.many(
        "INSERT INTO texts (instance, digest, used, body) VALUES (?, ?, ?, ?) "
        "ON CONFLICT (instance, digest) DO UPDATE SET used = excluded.used",
        [
            (instance, digest, now, bodies[digest])
            for digest in sorted(bodies)
            if digest not in fresh or int(fresh[digest]) < now - STALE
        ],
    )


def load(tx: Transaction, instance: str, digests: Collection[str]) -> dict[str, str]:
    return _select(tx, "body", instance, digests)


def drop_unused(tx: Transaction, instance: str, cutoff: int) -> None:
    """Call once the runs from before `cutoff` are gone, apart from those that ended after it."""
    first = "SELECT started FROM runs WHERE instance = ? AND actor IS NULL ORDER BY started LIMIT 1"
    oldest = next((started for (started,) in tx.run(first, (instance,))), None)
    unused = min(cutoff, oldest or cutoff) - STALE
    tx.run("DELETE FROM texts WHERE instance = ? AND used < ?", (instance, unused))


def _select(
    tx: Transaction, column: str, instance: str, digests: Collection[str]
) -> dict[str, str]:
    if not digests:
        return {}
    sql = f"SELECT digest, {column} FROM texts WHERE instance = ? AND digest IN ({marks(digests)})"
    return dict(tx.run(sql, (instance, *digests)))
