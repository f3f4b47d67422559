"""Open a SQLite store: create its file, check whose it is, set it up and migrate it."""

import os
import re
import sys
import threading
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import apsw

from spacekit.core.errors import StoreError
from spacekit.core.text import storable
from spacekit.definitions.names import STATE_FOLDER
from spacekit.store import schema
from spacekit.store.database import Horizon, SqlValues, Transaction

IN_MEMORY = ":memory:"
NOT_A_STORE = "Pass the path of a spacekit store, or of a file that does not exist yet."
DAMAGED = (
    "The file is damaged. Stop what uses it, and move it away with its -wal and -shm files. Then "
    "`spacekit store import` a backup."
)

_APPLICATION_ID = int.from_bytes(b"SpKt")
_MIGRATION_CACHE_KB = 128 * 1024
"""A page that is not in the cache is slow to find once the WAL is as large as the store."""
_CREATING = threading.Lock()


class InUseError(Exception):
    """Another connection has the store open."""


class _SqliteTransaction:
    for_update = unless_locked = ""  # A write transaction holds the whole file.
    each_text = "SELECT value FROM json_each({})"
    key_count = "SELECT count(*) FROM json_each({})"
    matches = "has_match(?, {})"

    def __init__(self, connection: apsw.Connection) -> None:
        self._cursor = connection.cursor()

    def run(self, sql: str, values: SqlValues = ()) -> list[Any]:
        return self._cursor.execute(sql, values).fetchall()

    def send(self, sql: str, values: SqlValues) -> None:
        self._cursor.execute(sql, values)

    def many(self, sql: str, rows: Iterable[SqlValues]) -> None:
        self._cursor.executemany(sql, rows)

    def plan_anew(self) -> None:
        """Without statistics, SQLite plans alike for tables of any size."""

    def check(self, sql: str, values: SqlValues, check: Callable[..., None]) -> None:
        for row in self.run(sql, values):
            check(*row)

    def lock(self, numbers: Collection[int], shared: bool = False) -> None:
        """A write transaction holds the whole file."""

    def store_bytes(self) -> int:
        sql = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        return int(self.run(sql)[0][0])

    def damage(self) -> str | None:
        [(report,)] = self.run("PRAGMA integrity_check(1)")
        return None if report == "ok" else " ".join(report.split())

    def horizon(self) -> Horizon:
        return Horizon(self.run("SELECT coalesce(max(arrival), 0) + 1 FROM events")[0][0], [])


@contextmanager
def transaction(connection: apsw.Connection, begin: str) -> Iterator[Transaction]:
    if connection.in_transaction:  # A read inside another job, which alone may end it.
        yield _SqliteTransaction(connection)
        return
    try:
        connection.execute(begin)
        yield _SqliteTransaction(connection)
        connection.execute("COMMIT")
    finally:
        if connection.in_transaction:
            connection.execute("ROLLBACK")


def connect(path: str, own_folder: bool, keep_waiting: Callable[[int], bool]) -> apsw.Connection:
    """`keep_waiting` is the busy handler: it pauses, and says whether to try a lock again."""
    # SQLite spells a path in UTF-8. If Python spelled it otherwise, they would open two files.
    if not (path.isascii() or (sys.getfilesystemencoding() == "utf-8" and storable(path))):
        message = f"The path of the store {path!a} is not UTF-8."
        raise StoreError(message, "Rename its folder, or set PYTHONUTF8=1.")
    if path != IN_MEMORY:
        _create(Path(path), own_folder)
    connection = apsw.Connection(path)
    try:
        connection.set_busy_handler(keep_waiting)
        connection.create_scalar_function("has_match", _has_match, 2, deterministic=True)
        # A write touches eight or so pages, and syncs each whole. This applies to a new file.
        connection.pragma("page_size", 1024)
        with transaction(connection, "BEGIN") as tx:  # Look before changing anything.
            current = schema.is_current(_version(tx, path), path)
        connection.pragma("synchronous", "FULL")
        connection.pragma("fullfsync", "ON")  # On macOS, a plain fsync leaves data in the drive.
        connection.pragma("secure_delete", "ON")
        connection.pragma("journal_size_limit", 16 * 1024 * 1024)
        _switch_to_wal(connection, keep_waiting)
        if not current:
            _migrate(connection, path)
    except BaseException:
        connection.close()
        raise
    return connection


def _has_match(*arguments: Any) -> bool:
    pattern, text = arguments
    return bool(re.search(pattern, text))


def space_names(path: Path) -> set[str]:
    """The Spaces that have written to a store, if it can be read. It is not migrated."""
    with (
        suppress(apsw.Error),
        closing(apsw.Connection(str(path), apsw.SQLITE_OPEN_READWRITE)) as db,
    ):
        return {name for (name,) in db.execute("SELECT name FROM spaces")}
    return set()


@contextmanager
def held_alone(path: Path) -> Iterator[None]:
    """In the block, the store is whole in its one file, and nobody else has it open."""
    try:
        with closing(apsw.Connection(str(path), apsw.SQLITE_OPEN_READWRITE)) as connection:
            # Leaving WAL mode fails while another connection is open, even an idle one.
            # The next `connect` switches back.
            connection.pragma("locking_mode", "EXCLUSIVE")
            connection.pragma("journal_mode", "MEMORY")
            connection.execute("BEGIN EXCLUSIVE")
            yield
    except apsw.BusyError:
        raise InUseError from None
    except apsw.Error as error:
        raise OSError(0, str(error)) from error


def _create(path: Path, own_folder: bool) -> None:
    if own_folder:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        ignore = path.parent / ".gitignore"
        if path.parent.name == STATE_FOLDER and not (ignore.exists() and ignore.stat().st_size):
            ignore.write_bytes(b"*\n")
    elif not path.parent.is_dir():  # Making it would hide a volume that is not mounted.
        message = f"Cannot use the store {path}: the folder {path.parent} does not exist."
        raise StoreError(message, "Create or mount it, or pass another --store.")
    # Closing a descriptor drops the whole process's locks on that file. So an existing file is
    # never opened here, and no connection can open a new one before it is closed.
    with _CREATING, suppress(FileExistsError):
        os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))


def _switch_to_wal(connection: apsw.Connection, keep_waiting: Callable[[int], bool]) -> None:
    """The first switch can fail without asking the busy handler."""
    while True:
        try:
            connection.pragma("journal_mode", "WAL")
            return
        except apsw.BusyError:
            if not keep_waiting(0):
                raise


def _version(tx: Transaction, path: str) -> int:
    [(application, version, tables)] = tx.run(
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema) "
        "FROM pragma_application_id, pragma_user_version"
    )
    if application != _APPLICATION_ID and (application or version or tables):
        message = f"{path} is another program's database. It was left untouched."
        raise StoreError(message, NOT_A_STORE)
    return int(version)


def _migrate(connection: apsw.Connection, path: str) -> None:
    usual_cache = connection.pragma("cache_size")
    connection.pragma("cache_size", -_MIGRATION_CACHE_KB)
    with transaction(connection, "BEGIN IMMEDIATE") as tx:
        version = _version(tx, path)  # Another process may have got here first.
        if not schema.is_current(version, path):
            tx.run(f"PRAGMA user_version = {schema.migrate(tx, version, schema.SQLITE)}")
            tx.run(f"PRAGMA application_id = {_APPLICATION_ID}")
            if version == 1:
                _copy_to_clean_pages(tx)
    connection.pragma("cache_size", usual_cache)


def _copy_to_clean_pages(tx: Transaction) -> None:
    """Get rid of the stray copies of rows that a store of schema 1 may hold.

    Before 3.55, SQLite left copies in the unused part of a page when it moved rows, where
    `secure_delete` never finds them. A dropped table's pages are zeroed whole. Unlike VACUUM, this
    commits with the migration. The migration itself has made the tables that are skipped.
    """
    listed = "SELECT name, sql FROM sqlite_schema WHERE sql IS NOT NULL AND type = ?"
    for table, create in tx.run(listed, ("table",)):
        if table in schema.TABLES and table not in ("events", "context_index", "erasures"):
            indexes = tx.run(f"{listed} AND tbl_name = ?", ("index", table))
            tx.run(f"ALTER TABLE {table} RENAME TO with_stray_copies")
            tx.run(create)
            tx.run(f"INSERT INTO {table} SELECT * FROM with_stray_copies")
            tx.run("DROP TABLE with_stray_copies")
            for _, create_index in indexes:
                tx.run(create_index)
