"""The PostgreSQL driver: a pool of connections to one schema of a database.

A transaction holds back the statements whose results are not needed, and sends them in one round
trip with the next that is. No message shows a part of the password in a store's URL.
"""

import logging
import os
import re
import sys
import threading
import time
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import lru_cache
from itertools import count
from typing import Any, Self

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import Conninfo, PipelineStatus, TransactionStatus
from psycopg.types.numeric import IntLoader
from psycopg_pool import ConnectionPool, PoolClosed, PoolTimeout

from spacekit.core.errors import StoreError
from spacekit.core.text import did_you_mean, hash64
from spacekit.store import schema
from spacekit.store.database import Horizon, SqlValues, Transaction

_Statement = tuple[str, SqlValues]

BUSY_SECONDS = 60
POOL_SIZE = 10

_MOST_VALUES_TO_PREPARE = 32
"""A row of any table fits. A statement with more is a batch, and those come in too many sizes."""

_TRANSLATED = rf"""(?x) '[^']*' | \? | \binstr\(
    | \b(?P<keyword>FROM|JOIN|INTO|UPDATE)\ (?P<table>{"|".join(schema.TABLES)})\b"""

# Stricter than libpq, which takes part of a password with a bare @ or / for a host or a database,
# and then prints it.
_URL = re.compile(r"[\w+]+(://(?:[^@/?:=]*(?::[^@/?]*)?@)?[^@/?=]*(?:/[^@?=:]*)?)(?:\?([^@]*))?")
_DEFAULT_PARAMETERS = {
    "fallback_application_name": "spacekit",
    # Without these, a call to a machine that has vanished waits for a quarter of an hour or more.
    "keepalives_idle": "4",
    "keepalives_interval": "1",
    "keepalives_count": "4",
    "tcp_user_timeout": "8000",
}

_READ = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
_WRITE = "BEGIN ISOLATION LEVEL READ COMMITTED"
_MIGRATION_LOCK = int.from_bytes(b"spacekit")
_MOST_WAITING_BYTES = 1_000_000
"""About how many bytes a transaction holds back. libpq never shrinks its buffer."""
_POOL_NAME = "spacekit-pool"

# Each transaction sets these for itself. Behind a pooler, its connection serves others afterwards.
_SETTINGS = f"""SELECT
    set_config('lock_timeout', '{BUSY_SECONDS}s', true),
    set_config('tcp_keepalives_idle', '20', true),
    set_config('tcp_keepalives_interval', '5', true),
    set_config('tcp_keepalives_count', '4', true),
    set_config(
        'synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), true
    )"""

_REACHABLE = "Check that the server is running and that the URL is right, then try again."
_OTHER_SCHEMA = "Name an empty or new schema in the URL, with ?schema=NAME."
_ADVICE = {
    "25006": "Use the primary server, and a role that may write.",
    "40P01": "Nothing was changed. Try again.",
    "42501": "Let the role create the schema, or make it the schema's owner.",
    "53100": "Free some disk space on the server, then try again.",
    "55P03": f"Another process has held it for {BUSY_SECONDS} seconds. Try again.",
}

_DATABASES: "weakref.WeakSet[PostgresDatabase]" = weakref.WeakSet()
_inherited: list["_Pool"] = []
"""The pools of a forked child's parent, kept so that they are never collected."""

# psycopg's pool would print failures that the caller gets as a StoreError.
logging.getLogger("psycopg.pool").addFilter(
    lambda record: _POOL_NAME not in f"{record.threadName} {record.args}"
)


def parse_url(url: str) -> tuple[dict[str, Any], str]:
    """libpq's parameters, and the name of the schema."""
    if match := _URL.fullmatch(url):
        pairs = (match[2] or "").split("&")
        ours = [pair for pair in pairs if pair.startswith("schema=")]
        name = ours[-1].removeprefix("schema=") if ours else "spacekit"
        query = "&".join(pair for pair in pairs if pair not in ours)
        with suppress(psycopg.Error, UnicodeError):  # Their text quotes the URL.
            parameters = conninfo_to_dict(f"postgresql{match[1]}?{query}")
            port = str(parameters.get("port", ""))
            if re.fullmatch(r"[0-9,]*", port) and re.fullmatch(r"[a-z_][a-z0-9_]{0,62}", name):
                timeout = {"connect_timeout": os.getenv("PGCONNECT_TIMEOUT") or "4"}
                defaults = _DEFAULT_PARAMETERS | timeout
                return defaults | parameters | {"client_encoding": "UTF8"}, name
        _refuse_unknown_parameter(pairs)
    raise StoreError(
        "The store's URL is not valid. It is not shown, since it may hold a password.",
        "Write postgresql://USER:PASSWORD@HOST:PORT/DATABASE?schema=NAME. Percent-encode any of "
        "@ / ? & = % and space in a value, and use a-z, 0-9 and _ in the schema's name.",
    )


def _refuse_unknown_parameter(pairs: list[str]) -> None:
    known = ["schema", *(option.keyword.decode() for option in Conninfo.get_defaults())]
    for pair in pairs:
        if "password" in pair.lower():  # What follows could be the rest of one with a bare &.
            return
        if (named := re.match(r"([A-Za-z_-]{1,40})=", pair)) and named[1] not in known:
            raise StoreError(
                f"The store's URL has the unknown parameter '{named[1]}'.",
                did_you_mean(named[1], known, "Take it out: only libpq's and `schema` are known."),
            )


@lru_cache(maxsize=1024)
def _translate(sql: str, schema_name: str) -> bytes:
    """Number the placeholders, and name each table's schema so that no `search_path` is needed."""
    numbers = count(1)

    def replace(match: re.Match[str]) -> str:
        if match["table"]:
            return f'{match["keyword"]} "{schema_name}".{match["table"]}'
        if match[0] == "?":
            return f"${next(numbers)}"
        return "strpos(" if match[0] == "instr(" else match[0]

    return re.sub(_TRANSLATED, replace, sql).encode()


class Pipeline:
    """Sends statements in psycopg's pipeline mode. It lasts as long as its connection."""

    def __init__(self, connection: psycopg.Connection[Any], schema_name: str) -> None:
        self._connection, self._schema_name = connection, schema_name
        self._cursor_for = lru_cache(maxsize=32)(lambda sql, wanted_at: connection.cursor())
        """A cursor that repeats its statement keeps its adapters, which are slow to set up."""
        # A pooler greets its client with a made-up process id. It may send each transaction to
        # another process of the server, which would not know a statement that was prepared earlier.
        process = connection.execute("SELECT pg_backend_pid()").fetchone()
        if process != (connection.info.backend_pid,):
            connection.prepare_threshold = None

    def rows_of(self, statements: Sequence[_Statement], wanted: list[int]) -> list[list[Any]]:
        """The rows of the statement at each `wanted` index, in one round trip.

        It raises the error of the first statement that failed. The server skips all that follow.
        """
        connection, failures = self._connection, list[BaseException]()
        try:
            with connection.pipeline():
                try:
                    cursors = [
                        self._send(*statement, at if at in wanted else None)
                        for at, statement in enumerate(statements)
                    ]
                except BaseException as error:  # noqa: BLE001
                    # If it left the block, psycopg would log a warning for the skipped statements.
                    failures.append(error)
                    if not isinstance(error, psycopg.Error):
                        self._abandon()
        except psycopg.Error as error:
            # If a signal's handler raises during the wait, psycopg fails to leave pipeline mode,
            # and raises that in place of the handler's error.
            is_stuck = connection.pgconn.pipeline_status != PipelineStatus.OFF
            hidden = error.__context__ if is_stuck and not connection.closed else None
            failures.append(hidden or error)
        finally:
            if connection.pgconn.pipeline_status != PipelineStatus.OFF:
                self._abandon()
        if failures:
            raise failures[0]
        return [_take_rows(cursors[at]) for at in wanted]

    def _send(self, sql: str, values: SqlValues, wanted_at: int | None) -> psycopg.Cursor[Any]:
        cursor = self._cursor_for(sql, wanted_at)  # No two wanted results may share a cursor.
        prepare = False if len(values) > _MOST_VALUES_TO_PREPARE else None
        return cursor.execute(_translate(sql, self._schema_name), values, prepare=prepare)

    def _abandon(self) -> None:
        """Without the cancellation, the server would go on to a COMMIT that it has been sent."""
        with suppress(psycopg.Error):
            self._connection.cancel_safe(timeout=5)
        self._connection.close()


def _take_rows(cursor: psycopg.Cursor[Any]) -> list[Any]:
    if cursor.rownumber is None or not cursor.pgresult:  # The statement returns no rows.
        return []
    rows = cursor.fetchall()
    cursor.pgresult.clear()  # The cursor is kept, and its result may be large.
    return rows


class _Connection(psycopg.Connection[Any]):
    sender: Pipeline


class _Pool(ConnectionPool[_Connection]):
    """Is dropped at its first failure, so that no call waits out a back-off or a dead socket."""

    def __init__(self, parameters: dict[str, Any], name: str) -> None:
        failures: list[str] = []
        self.failures = failures

        class Connection(_Connection):
            @classmethod
            def connect(cls, *_: Any, **__: Any) -> Self:
                try:
                    connection = super().connect(
                        autocommit=True, cursor_factory=psycopg.RawCursor, **parameters
                    )
                    connection.adapters.register_loader("numeric", IntLoader)  # From sum(BIGINT).
                    connection.sender = Pipeline(connection, name)
                except (psycopg.Error, UnicodeError) as error:
                    failures.append(_reason(error))  # The pool reports only that time ran out.
                    raise
                return connection

        super().__init__(
            connection_class=Connection,
            min_size=0,
            max_size=POOL_SIZE,
            name=_POOL_NAME,
            num_workers=1,
            open=True,
        )

    def __del__(self) -> None:
        """Its database closes it. In a forked child its locks and sockets are the parent's."""


def _reason(error: Exception) -> str:
    """The first line: the server's details can quote a row."""
    return " ".join(str(error).partition("\n")[0].split()).rstrip(".")


def _is_read_only(error: psycopg.Error) -> bool:
    return isinstance(error, psycopg.errors.ReadOnlySqlTransaction)


class _PostgresTransaction:
    """Holds statements back, BEGIN among them, until a result is needed."""

    for_update = " FOR UPDATE"
    unless_locked = " FOR UPDATE SKIP LOCKED"
    each_text = "SELECT value FROM json_array_elements_text(CAST({} AS json))"
    key_count = "SELECT count(*) FROM json_object_keys({}::json)"
    matches = "{} ~ ?"

    def __init__(self, database: "PostgresDatabase", begin: str) -> None:
        self._database = database
        self._waiting: list[_Statement] = [(begin, ()), (_SETTINGS, ())]
        self._waiting_bytes = 0
        self._begun = False
        self._checks: dict[int, Callable[..., None]] = {}
        """By the index of a waiting statement, what checks its rows."""
        self.pool, self.connection = database.take()

    def run(self, sql: str, values: SqlValues = ()) -> list[Any]:
        statements, self._waiting = [*self._waiting, (sql, values)], []
        first, self._begun, self._waiting_bytes = not self._begun, True, 0
        try:
            return self._exchange(statements)
        except psycopg.Error as error:
            if not (first and (self.connection.closed or _is_read_only(error))):
                raise
        self.connection.close()  # It died while it was idle, or its server is not the primary.
        self._database.drop(self.pool)
        self.pool, self.connection = self._database.take()
        return self._exchange(statements)

    def _exchange(self, statements: list[_Statement]) -> list[Any]:
        wanted = [*self._checks, len(statements) - 1]
        *checked, rows = self.connection.sender.rows_of(statements, wanted)
        checks, self._checks = self._checks, {}
        for check, its_rows in zip(checks.values(), checked, strict=True):
            for row in its_rows:
                check(*row)
        return rows

    def check(self, sql: str, values: SqlValues, check: Callable[..., None]) -> None:
        self._checks[len(self._waiting)] = check
        self._waiting.append((sql, values))

    def send(self, sql: str, values: SqlValues) -> None:
        self._waiting_bytes += sum(map(sys.getsizeof, values), 1000)
        if self._waiting_bytes < _MOST_WAITING_BYTES:
            self._waiting.append((sql, values))
        else:
            self.run(sql, values)

    def many(self, sql: str, rows: Iterable[SqlValues]) -> None:
        for values in rows:
            self.send(sql, values)

    def plan_anew(self) -> None:
        self.send("DISCARD PLANS", ())

    def lock(self, numbers: Collection[int], shared: bool = False) -> None:
        first = hash64(self._database.schema_name) & ~1023  # Stores may share a database.
        call = "pg_advisory_xact_lock_shared(?)" if shared else "pg_advisory_xact_lock(?)"
        for number in sorted(numbers):
            self.send(f"SELECT {call}", (first + number,))

    def store_bytes(self) -> int:
        [(size,)] = self.run(
            "SELECT sum(pg_total_relation_size(c.oid)) FROM pg_class c "
            "JOIN pg_namespace n ON n.oid = relnamespace WHERE relkind = 'r' AND nspname = ?",
            (self._database.schema_name,),
        )
        return int(size)

    def horizon(self) -> Horizon:
        """An event's number is that of its transaction."""
        [(next, pending)] = self.run(
            "SELECT txid_snapshot_xmax(seen), ARRAY(SELECT txid_snapshot_xip(seen)) "
            "FROM txid_current_snapshot() seen"
        )
        # A restored dump brings numbers that this server has yet to reach. Those rows are older
        # than their numbers, which no row that was numbered here can be.
        return Horizon(next, pending, "age(xmin) <= age(mod(arrival, 4294967296)::text::xid)")

    def damage(self) -> str | None:
        """The server itself fails a read of a damaged page."""
        return None

    def prepare_commit(self) -> None:
        """Send now what must not share a round trip with COMMIT.

        A check may yet refuse. And the first statements are sent again if the connection is dead.
        """
        if self._checks:
            self.run("SELECT 1")
        elif not self._begun:
            self.run(*self._waiting.pop())


class PostgresDatabase:
    def __init__(self, url: str) -> None:
        self._parameters, self.schema_name = parse_url(url)
        user, host, port, database = (
            self._parameters.get(name, "") for name in ("user", "host", "port", "dbname")
        )
        place = f"{user and user + '@'}{host}{port and ':' + port}/{database}"
        self.label = f"postgresql://{place}?schema={self.schema_name}"
        self._lock = threading.Lock()
        self._pool: _Pool | None = None
        self._is_migrated = False
        _DATABASES.add(self)

    def read(self) -> AbstractContextManager[Transaction]:
        return self._transaction(_READ)

    def write(self) -> AbstractContextManager[Transaction]:
        return self._transaction(_WRITE)

    def is_new(self) -> bool:
        with self._connected(_READ) as tx:
            return not self._version(tx)

    def scrub(self, seconds: float) -> bool:
        """The server's own vacuum reuses the space of deleted rows."""
        return True

    def close(self) -> None:
        if pool := self._pool:
            self.drop(pool)

    def leave_pool_to_parent(self) -> None:
        """A forked child has none of the pool's threads, and must not close its sockets."""
        self._lock = threading.Lock()
        if self._pool:
            self._closer.detach()
            _inherited.append(self._pool)
            self._pool = None

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[Transaction]:
        if not self._is_migrated:
            with self._connected(_WRITE) as tx:
                self._migrate(tx)
            self._is_migrated = True
        with self._connected(begin) as tx:
            yield tx

    @contextmanager
    def _connected(self, begin: str) -> Iterator[_PostgresTransaction]:
        tx, committing = _PostgresTransaction(self, begin), False
        try:
            yield tx
            tx.prepare_commit()
            committing = True
            tx.run("COMMIT")
        except psycopg.Error as error:
            if _is_read_only(error):
                self.drop(tx.pool)
            advice = _ADVICE.get(error.sqlstate or "", "Nothing was changed. See the server's log.")
            if tx.connection.closed:
                advice = _REACHABLE
                if committing and begin == _WRITE:
                    advice = f"The last write may or may not be stored. {advice}"
            raise self._failure(_reason(error), advice) from None
        finally:
            self._release(tx.pool, tx.connection)

    def take(self) -> tuple[_Pool, _Connection]:
        deadline = time.monotonic() + BUSY_SECONDS
        while time.monotonic() < deadline:
            pool = self._open_pool()
            with suppress(PoolTimeout, PoolClosed):
                return pool, pool.getconn(timeout=0.2)
            if pool.failures:
                self.drop(pool)
                raise self._failure(pool.failures[0], _REACHABLE)
        raise self._failure(f"no connection came free in {BUSY_SECONDS} seconds", "Try again.")

    def _open_pool(self) -> _Pool:
        if (pool := self._pool) and pool.failures:  # In the background, perhaps long ago.
            self.drop(pool)
        with self._lock:
            if not self._pool or self._pool.closed:
                self._pool = _Pool(self._parameters, self.schema_name)
                self._closer = weakref.finalize(self, self._pool.close, timeout=0.1)
            return self._pool

    def _release(self, pool: _Pool, connection: _Connection) -> None:
        try:
            if connection.pgconn.transaction_status != TransactionStatus.IDLE:
                with suppress(psycopg.Error):
                    connection.rollback()
        finally:
            if connection.pgconn.transaction_status != TransactionStatus.IDLE:
                self.drop(pool)
            pool.putconn(connection)

    def drop(self, pool: _Pool) -> None:
        """Connections that are in use finish their transactions, and close when they return."""
        with self._lock:
            if pool is self._pool:
                self._pool, self._is_migrated = None, False
                self._closer()

    def _failure(self, reason: str, advice: str) -> StoreError:
        return StoreError(f"Cannot use the store {self.label}: {reason}.", advice)

    def _migrate(self, tx: _PostgresTransaction) -> None:
        if (encoding := tx.connection.info.parameter_status("server_encoding")) != "UTF8":
            advice = "Use a database that was created with ENCODING 'UTF8'."
            raise self._failure(f"its encoding is {encoding}, which cannot hold all text", advice)
        if schema.is_current(self._version(tx), self.label):
            return
        tx.run("SELECT pg_advisory_xact_lock(?)", (_MIGRATION_LOCK,))
        version = self._version(tx)  # Another process may have got here first.
        if schema.is_current(version, self.label):
            return
        tx.run(f'SET LOCAL search_path = "{self.schema_name}"')  # For all that migrations name.
        if not version:
            # IF NOT EXISTS would need the right to create schemas, even where this one exists.
            if not tx.run("SELECT 1 FROM pg_namespace WHERE nspname = ?", (self.schema_name,)):
                tx.run(f'CREATE SCHEMA "{self.schema_name}"')
            tx.run("CREATE TABLE spacekit_version AS SELECT 0 AS version")
        version = schema.migrate(tx, version, schema.POSTGRES)
        tx.run("UPDATE spacekit_version SET version = ?", (version,))

    def _version(self, tx: Transaction) -> int:
        tables = tx.run(
            "SELECT relname FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace "
            "WHERE nspname = ?",
            (self.schema_name,),
        )
        if not tables:
            return 0
        if ("spacekit_version",) not in tables:
            message = f"{self.label} holds another program's tables. It was left untouched."
            raise StoreError(message, _OTHER_SCHEMA)
        return int(tx.run(f'SELECT version FROM "{self.schema_name}".spacekit_version')[0][0])


def _after_fork() -> None:
    for database in _DATABASES:
        database.leave_pool_to_parent()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
