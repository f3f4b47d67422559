"""The SQLite driver: one connection in WAL mode, which threads take turns on."""

import os
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

import apsw

from spacekit.errors import StoreError
from spacekit.store import schema
from spacekit.store.database import Transaction, Values

IN_MEMORY = ":memory:"
BUSY_SECONDS = 60

_APPLICATION_ID = int.from_bytes(b"SpKt")
_DIALECT = {"serial": "INTEGER PRIMARY KEY", "clustered": "WITHOUT ROWID"}
_WRITABLE = "Check that the store and its folder are writable, or pass another --store."
_ADVICE: dict[type[Exception], str] = {
    apsw.NotADBError: "Pass the path of a spacekit store, or of a file that does not exist yet.",
    apsw.CorruptError: "The file is damaged. Restore it from a backup.",
    apsw.FullError: "Free some disk space, then try again.",
    apsw.IOError: "Check that the disk is local and has free space, then try again.",
    apsw.BusyError: f"Another process has held it for {BUSY_SECONDS} seconds. Try again.",
}


class _Transaction:
    for_update = ""  # A write transaction holds the whole file.

    def __init__(self, connection: apsw.Connection) -> None:
        self._cursor = connection.cursor()

    def run(self, sql: str, values: Values = ()) -> list[Any]:
        return self._cursor.execute(sql, values).fetchall()

    def send(self, sql: str, values: Values) -> None:
        self._cursor.execute(sql, values)

    def many(self, sql: str, rows: Iterable[Values]) -> None:
        self._cursor.executemany(sql, rows)


@contextmanager
def _transaction(connection: apsw.Connection, begin: str) -> Iterator[Transaction]:
    try:
        connection.execute(begin)
        yield _Transaction(connection)
        connection.execute("COMMIT")
    finally:
        if connection.in_transaction:
            connection.execute("ROLLBACK")


class SqliteDatabase:
    def __init__(self, path: str, own_folder: bool = False) -> None:
        """With `own_folder`, the file's folder is made too, private and ignored by git."""
        self.label = path if path == IN_MEMORY else os.path.abspath(os.path.expanduser(path))
        self._own_folder = own_folder
        self.lock = threading.RLock()
        self._connection: apsw.Connection | None = None
        self._file: int | None = None
        _DATABASES.add(self)

    def read(self) -> AbstractContextManager[Transaction]:
        return self._begin("BEGIN")

    def write(self) -> AbstractContextManager[Transaction]:
        return self._begin("BEGIN IMMEDIATE")

    @contextmanager
    def snapshot(self) -> Iterator[Transaction]:
        own = self if self.label == IN_MEMORY else SqliteDatabase(self.label, self._own_folder)
        try:
            with own.read() as tx:
                yield tx
        finally:
            if own is not self:
                own.close()

    def is_new(self) -> bool:
        if self.label == IN_MEMORY:
            return False
        try:
            return not os.stat(self.label).st_size
        except FileNotFoundError:  # A missing folder has its own error, at the first transaction.
            return self._own_folder or os.path.isdir(os.path.dirname(self.label))
        except OSError as error:
            raise self._failure(error) from error

    def scrub(self) -> None:
        # `secure_delete` misses the copies that a page split leaves behind, so rebuild the file.
        with self._connected() as connection:
            connection.execute("VACUUM")
            _retry_busy(lambda: connection.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_TRUNCATE))

    def close(self) -> None:
        with self.lock:
            if self._connection:
                self._connection.close()
                self._connection = None

    @contextmanager
    def _begin(self, begin: str) -> Iterator[Transaction]:
        with self._connected() as connection, _transaction(connection, begin) as tx:
            yield tx

    @contextmanager
    def _connected(self) -> Iterator[apsw.Connection]:
        with self.lock:
            try:
                yield self._current()
            except apsw.Error as error:
                raise self._failure(error) from error

    def _current(self) -> apsw.Connection:
        if self._connection and self._file != self._identity():
            self.close()  # A write would be acknowledged, and go to a file that is gone.
            message = f"The store {self.label} was deleted or replaced while it was in use."
            raise StoreError(message, "If that was meant, try again.")
        if not self._connection:
            self._connection, self._file = self._connect(), self._identity()
        return self._connection

    def _identity(self) -> int | None:
        try:
            return None if self.label == IN_MEMORY else os.stat(self.label).st_ino
        except OSError:
            return None

    def _failure(self, error: Exception) -> StoreError:
        reason = error.strerror if isinstance(error, OSError) else error
        advice = _ADVICE.get(type(error), _WRITABLE)
        return StoreError(f"Cannot use the store {self.label}: {reason}.", advice)

    def _connect(self) -> apsw.Connection:
        try:
            name = os.fsencode(self.label).decode()  # SQLite takes UTF-8, whatever the locale.
        except UnicodeError:
            message = f"The path of the store {self.label!a} is not UTF-8."
            raise StoreError(message, "Rename its folder, or set PYTHONUTF8=1.") from None
        if self.label != IN_MEMORY:
            self._create_file()
        connection = apsw.Connection(name)
        try:
            connection.set_busy_handler(_wait)
            # A write touches six or so pages, and syncs each whole. This applies to a new file.
            connection.pragma("page_size", 1024)
            with _transaction(connection, "BEGIN") as tx:  # Look before changing anything.
                current = schema.is_current(self._version(tx), self.label)
            _retry_busy(lambda: connection.pragma("journal_mode", "WAL"))
            connection.pragma("synchronous", "FULL")
            connection.pragma("secure_delete", "ON")
            connection.pragma("journal_size_limit", 16 * 1024 * 1024)
            if not current:
                self._migrate(connection)
        except BaseException:
            connection.close()
            raise
        return connection

    def _create_file(self) -> None:
        path = Path(self.label)
        try:
            if self._own_folder:
                path.parent.mkdir(mode=0o700, exist_ok=True)
                ignore = path.parent / ".gitignore"
                if not (ignore.exists() and ignore.stat().st_size):
                    ignore.write_bytes(b"*\n")
            elif not path.parent.is_dir():  # Making it would hide a volume that is not mounted.
                message = f"Cannot use the store {path}: the folder {path.parent} does not exist."
                raise StoreError(message, "Create or mount it, or pass another --store.")
            # Closing a descriptor drops the whole process's locks on that file. So an existing
            # file is never opened here, and no connection can open a new one before it is closed.
            with _CREATING, suppress(FileExistsError):
                os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
        except OSError as error:
            raise self._failure(error) from error

    def _version(self, tx: Transaction) -> int:
        [(application, version, tables)] = tx.run(
            "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema) "
            "FROM pragma_application_id, pragma_user_version"
        )
        if application != _APPLICATION_ID and (application or version or tables):
            message = f"{self.label} is another program's database. It was left untouched."
            raise StoreError(message, _ADVICE[apsw.NotADBError])
        return int(version)

    def _migrate(self, connection: apsw.Connection) -> None:
        with _transaction(connection, "BEGIN IMMEDIATE") as tx:
            version = self._version(tx)  # Another process may have got here first.
            if not schema.is_current(version, self.label):
                tx.run(f"PRAGMA user_version = {schema.migrate(tx.run, version, _DIALECT)}")
                tx.run(f"PRAGMA application_id = {_APPLICATION_ID}")


def _wait(attempts: int) -> bool:
    """Poll at a steady pace. SQLite's own back-off starves whoever has waited longest."""
    time.sleep(0.002)
    return attempts < BUSY_SECONDS / 0.002


def _retry_busy(step: Callable[[], object]) -> None:
    """The first switch to WAL, and a checkpoint, can fail without asking the busy handler."""
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            step()
            return
        except apsw.BusyError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.005)


_CREATING = threading.Lock()
_DATABASES: "weakref.WeakSet[SqliteDatabase]" = weakref.WeakSet()
_held_for_fork: list[SqliteDatabase] = []


def _before_fork() -> None:
    """A child that inherits a connection believes it holds file locks, and does not."""
    for database in list(_DATABASES):
        database.lock.acquire()
        _held_for_fork.append(database)
        if database.label != IN_MEMORY:
            database.close()


def _after_fork() -> None:
    while _held_for_fork:
        _held_for_fork.pop().lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
    )
