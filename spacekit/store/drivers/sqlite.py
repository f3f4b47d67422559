"""The SQLite driver: writers take turns on one connection, and each reader has its own."""

import os
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

import apsw

from spacekit.core.errors import StoreError
from spacekit.store.database import Transaction
from spacekit.store.drivers import sqlite_file
from spacekit.store.drivers.sqlite_file import IN_MEMORY, transaction

BUSY_SECONDS = 60

_IDLE_READERS = 8
_LONGEST_HOLD = 0.1
"""The seconds for which emptying the WAL may hold up writers while it waits for readers."""

_WRITABLE = "Check that the store and its folder are writable, or pass another --store."
_ADVICE: dict[type[Exception], str] = {
    apsw.NotADBError: sqlite_file.NOT_A_STORE,
    apsw.CorruptError: sqlite_file.DAMAGED,
    apsw.FullError: "Free some disk space, then try again.",
    apsw.IOError: "Check that the disk is local and has free space, then try again.",
    apsw.BusyError: f"Another writer has held it for {BUSY_SECONDS} seconds. Try again.",
}

_CONNECTIONS: "weakref.WeakSet[_LazyConnection]" = weakref.WeakSet()
_CONNECTIONS_LOCK = threading.RLock()
_held_for_fork: list["_LazyConnection"] = []


class _BusyHandler:
    """Has SQLite try a lock again until `deadline`."""

    deadline = 0.0

    def __call__(self, attempts: int) -> bool:
        time.sleep(0.002)  # A steady pace: SQLite's own back-off starves who has waited longest.
        return time.monotonic() < self.deadline


class _LazyConnection:
    """A connection that is opened when it is needed. Hold `lock` to use it."""

    def __init__(self, in_memory: bool = False) -> None:
        self.in_memory = in_memory
        self.lock = threading.RLock()
        self.busy_handler = _BusyHandler()
        self.connection: apsw.Connection | None = None
        with _CONNECTIONS_LOCK:
            _CONNECTIONS.add(self)

    def close(self) -> None:
        with self.lock:
            if self.connection:
                self.connection.close()
                self.connection = None


class SqliteDatabase:
    def __init__(self, path: str | Callable[[], Path]) -> None:
        """A default store is given as the function that finds it. Its folder is made too."""
        if isinstance(path, str) and path != IN_MEMORY:
            path = os.path.abspath(os.path.expanduser(path))
        self._path, self._own_folder = path, callable(path)
        self._writer = _LazyConnection(in_memory=path == IN_MEMORY)
        self._idle_readers: list[_LazyConnection] = []
        self._opened_inode: int | None = None
        self._is_swapped = False

    @cached_property
    def label(self) -> str:
        """Found on first use, so that work on a Space's files needs no store."""
        return str(self._path()) if callable(self._path) else self._path

    @contextmanager
    def read(self) -> Iterator[Transaction]:
        with (
            self._reader() as lazy,
            self._connected(lazy) as connection,
            transaction(connection, "BEGIN") as tx,
        ):
            yield tx

    @contextmanager
    def write(self) -> Iterator[Transaction]:
        with self._connected(self._writer) as connection:
            if connection.in_transaction:
                raise StoreError(
                    f"Cannot write to the store {self.label} from inside another job on it.",
                    "Only read in a callback such as `progress=`, and write once the job is done.",
                )
            with transaction(connection, "BEGIN IMMEDIATE") as tx:
                yield tx

    def is_new(self) -> bool:
        if self.label == IN_MEMORY:
            return False
        try:
            return not os.stat(self.label).st_size
        except FileNotFoundError:  # A missing folder has its own error, at the first transaction.
            return self._own_folder or os.path.isdir(os.path.dirname(self.label))
        except OSError as error:
            raise self._failure(error) from error

    def scrub(self, seconds: float) -> bool:
        # `secure_delete` has zeroed the rows, but only in the WAL, next to their pages' old images.
        deadline, copied_before = time.monotonic() + seconds, None
        while True:
            with (
                self._reader() as lazy,
                self._connected(lazy) as connection,
                suppress(apsw.BusyError),
            ):
                frames, copied = connection.wal_checkpoint()  # This kind holds up nobody.
                if copied == frames or copied != copied_before:  # Else a reader stands still.
                    copied_before = copied
                    lazy.busy_handler.deadline = time.monotonic() + min(seconds, _LONGEST_HOLD)
                    connection.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_TRUNCATE)
                    return True
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.02)

    def close(self) -> None:
        idle, self._idle_readers = self._idle_readers, []
        for lazy in (*idle, self._writer):
            lazy.close()

    @contextmanager
    def _reader(self) -> Iterator[_LazyConnection]:
        if self.label == IN_MEMORY:  # Another connection would be another store.
            yield self._writer
            return
        idle = self._idle_readers
        try:
            lazy = idle.pop()
        except IndexError:
            lazy = _LazyConnection()
        try:
            yield lazy
        finally:
            if idle is self._idle_readers and len(idle) < _IDLE_READERS:
                idle.append(lazy)
            else:
                lazy.close()

    @contextmanager
    def _connected(self, lazy: _LazyConnection) -> Iterator[apsw.Connection]:
        """Waiting for other threads and for other processes counts against one limit."""
        deadline = time.monotonic() + BUSY_SECONDS
        if not lazy.lock.acquire(timeout=BUSY_SECONDS):
            raise self._failure(apsw.BusyError("database is locked"))
        try:
            lazy.busy_handler.deadline = deadline
            yield self._current(lazy)
        except apsw.Error as error:
            raise self._failure(error) from error
        finally:
            lazy.lock.release()

    def _current(self, lazy: _LazyConnection) -> apsw.Connection:
        if self._opened_inode and (self._is_swapped or self._opened_inode != self._inode()):
            # A write would go to a file that is gone. And the old file's WAL, which is still
            # there under its name, would be taken for the new file's and damage it.
            self._is_swapped = True
            lazy.close()
            raise StoreError(
                f"The store {self.label} was deleted or replaced while it was in use.",
                "Stop all that use it, and delete the old file's -wal and -shm, which would damage "
                "a new one. Then restart. To restore, use `spacekit store import --replace`.",
            )
        if not lazy.connection:
            try:
                lazy.connection = sqlite_file.connect(
                    self.label, self._own_folder, lazy.busy_handler
                )
            except OSError as error:
                raise self._failure(error) from error
            self._opened_inode = self._opened_inode or self._inode()
        return lazy.connection

    def _inode(self) -> int | None:
        try:
            return None if self.label == IN_MEMORY else os.stat(self.label).st_ino
        except OSError:
            return None

    def _failure(self, error: Exception) -> StoreError:
        reason = error.strerror if isinstance(error, OSError) else error
        advice = _ADVICE.get(type(error), _WRITABLE)
        return StoreError(f"Cannot use the store {self.label}: {reason}.", advice)


def _before_fork() -> None:
    """A child that inherits a connection believes it holds file locks, and does not."""
    while True:
        _CONNECTIONS_LOCK.acquire()
        for lazy in list(_CONNECTIONS):
            if not lazy.lock.acquire(blocking=False):
                break
            _held_for_fork.append(lazy)
        else:
            break
        _after_fork()  # The thread that has this connection may need another before it is done.
        with lazy.lock:
            pass
    for lazy in _held_for_fork:
        if not lazy.in_memory:
            lazy.close()


def _after_fork() -> None:
    while _held_for_fork:
        _held_for_fork.pop().lock.release()
    _CONNECTIONS_LOCK.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
    )
