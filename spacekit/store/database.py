"""What a driver provides: transactions that run portable SQL with `?` placeholders."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence, Sized
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol, TypeVar

from spacekit.core.text import canonical_json
from spacekit.definitions.names import SESSION

T = TypeVar("T")
SqlValues = Sequence[Any]

PAUSE_FOR_WRITERS = 0.005
"""The seconds that a long job rests between its transactions, to let a waiting writer in."""


class Horizon(NamedTuple):
    """Which events a transaction sees, by the number that each got on arrival and by no clock."""

    next: int
    """No event from this number on is seen."""
    pending: list[int]
    """Nor are those with these lower numbers, whose transactions had not ended."""
    numbered_here: str = "TRUE"
    """An SQL condition that leaves out the events whose numbers another server gave."""


class Transaction(Protocol):
    for_update: str
    """Append to a SELECT to hold its rows against other writers until the commit."""
    unless_locked: str
    """The same, but it leaves out the rows that a writer has, and so never waits."""
    each_text: str
    """Selects the texts of a JSON list, as `value`. Fill in the list's column with `format`."""
    key_count: str
    """Selects how many keys a JSON object has. Fill in its column likewise."""
    matches: str
    """Whether a text has a match of the regular expression that is passed. Fill in the text."""

    def run(self, sql: str, values: SqlValues = ()) -> list[Any]:
        """Run one statement and return its rows."""

    def send(self, sql: str, values: SqlValues) -> None:
        """Run a statement whose result is not needed.

        A driver may hold it back until the next `run` or the commit, which then raises its error.
        """

    def many(self, sql: str, rows: Iterable[SqlValues]) -> None:
        """`send` one statement for each row of values."""

    def check(self, sql: str, values: SqlValues, check: Callable[..., None]) -> None:
        """Call `check` with the columns of each row. If it raises, the transaction is undone.

        A driver may hold it back until the next `run`, at no cost of a round trip. It is still
        done before that returns, and before the commit.
        """

    def lock(self, numbers: Collection[int], shared: bool = False) -> None:
        """Hold these of the store's locks, from 0 to 1023, until the commit."""

    def damage(self) -> str | None:
        """What is wrong with the store's file, if anything. It reads all of it."""

    def horizon(self) -> Horizon: ...

    def store_bytes(self) -> int:
        """The size of all the store's tables and indexes."""

    def plan_anew(self) -> None:
        """Call now and then while tables grow a lot. A plan made for an empty table scans it."""


class Database(Protocol):
    """Safe to share between threads. It connects and migrates on first use.

    Every failure is a StoreError.
    """

    @property
    def label(self) -> str:
        """How messages name the store. It holds no password."""

    def read(self) -> AbstractContextManager[Transaction]:
        """A transaction that sees one consistent state, and holds up no other."""

    def write(self) -> AbstractContextManager[Transaction]:
        """A transaction that is durable when the block ends, and undone if the block raises."""

    def is_new(self) -> bool:
        """Whether the first transaction would create the store. Asking does not."""

    def scrub(self, seconds: float) -> bool:
        """Remove what is left of deleted rows from the store's files, where the driver can.

        That waits for readers who began earlier. False if one was still there after `seconds`.
        """

    def close(self) -> None: ...


def marks(values: Sized) -> str:
    """The placeholders of `IN (...)` or `VALUES (...)`."""
    return ",".join("?" * len(values))


def batches(values: Sequence[T]) -> Iterator[Sequence[T]]:
    """Cut `values` into pieces that are small enough for one `IN (...)`."""
    return (values[start : start + 500] for start in range(0, len(values), 500))


def run_in_batches(tx: Transaction, sql: str, among: Iterable[Any], *values: Any) -> list[Any]:
    """The rows of a statement that ends in `IN`, for any number of choices after its `values`."""
    rows = []
    for batch in batches(list(among)):
        rows += tx.run(f"{sql} ({marks(batch)})", (*values, *batch))
    return rows


def send_in_batches(tx: Transaction, sql: str, among: Iterable[Any], *values: Any) -> None:
    """Like `run_in_batches`, for a statement whose result is not needed."""
    for batch in batches(list(among)):
        tx.send(f"{sql} ({marks(batch)})", (*values, *batch))


def insert_into(table: str, columns: Sequence[str]) -> str:
    return f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({marks(columns)})"


class Conditions:
    """Builds a WHERE clause. A value that is None or empty matches no row, so it widens no DELETE.

    The caller leaves out a filter that was not asked for.
    """

    def __init__(self, clause: str, *values: Any) -> None:
        self._clauses, self.values = [clause], list(values)

    def add(self, clause: str, *values: Any) -> None:
        self._clauses.append(clause)
        self.values += values

    def among(self, column: str, choices: Sequence[Any]) -> None:
        self.add(f"{column} IN ({marks(choices)})" if choices else "FALSE", *choices)

    def holds(self, column: str, pairs: Mapping[str, str]) -> None:
        """Require a stored context or scope to have exactly these values, whatever else it has.

        A quote inside canonical JSON text is escaped and a key starts with a word character, so
        a pair that follows `{` or `,` cannot be part of another key or value.
        """
        for key, value in pairs.items():
            pair = canonical_json({key: value})[1:-1]
            self.add(f"(instr({column}, ?) > 0 OR instr({column}, ?) > 0)", "{" + pair, "," + pair)

    def is_exactly(self, tx: Transaction, column: str, pairs: Mapping[str, str]) -> None:
        """Like `holds`, and it has no other key, unless that is a session's id."""
        self.holds(column, pairs)
        marks = [f'{before}"{SESSION}":' for before in "{,"]
        session = f"CASE WHEN instr({column}, ?) + instr({column}, ?) > 0 THEN 1 ELSE 0 END"
        others = len(pairs.keys() - {SESSION})
        self.add(f"({tx.key_count.format(column)}) - {session} = ?", *marks, others)

    def __str__(self) -> str:
        return " AND ".join(self._clauses)


def ids_where(tx: Transaction, table: str, where: Conditions) -> list[str]:
    return [id for (id,) in tx.run(f"SELECT id FROM {table} WHERE {where}", where.values)]
