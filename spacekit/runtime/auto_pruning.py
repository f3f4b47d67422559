"""Deletes what is due without a scheduler: now and then, a write is followed by a little of it."""

import logging
import threading
import time

from spacekit.core.errors import SpacekitError
from spacekit.core.times import SECOND
from spacekit.store.database import Database
from spacekit.store.deleting import due
from spacekit.store.ledger import Ledger

log = logging.getLogger("spacekit")

_PRUNING_SECONDS = 0.005
"""Pruning after a write starts no new step once it has taken this long."""
_WRITES_BETWEEN_PRUNINGS = 4
"""While there is a backlog. So most writes, of any process, do not wait at all."""
_QUIET = 10 * 60 * SECOND
"""How long a process goes without looking, unless it knows that something is due sooner."""


class AutoPruner:
    """One for each open store. A process's first write looks, so short commands do their part."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._quiet = range(0)
        """The times at which there is no need to look."""
        self._writes_to_skip = 0
        self._has_deleted = False
        """Whether SQLite's WAL may still hold what this process has pruned."""

    def after_write(self, database: Database, now: int) -> None:
        """The write has committed, so nothing that goes wrong here may reach its caller."""
        if now in self._quiet or not self._lock.acquire(blocking=False):
            return
        try:
            if self._writes_to_skip:
                self._writes_to_skip -= 1
            else:
                self._prune_if_due(database, now)
        except SpacekitError as error:
            log.warning("What is due was not pruned, and stays hidden. %s", error)
            self._quiet = range(now, now + _QUIET)
        finally:
            self._lock.release()

    def _prune_if_due(self, database: Database, now: int) -> None:
        with database.read() as tx:
            first = due.first_time(tx)
        if first is None or first > now:
            next_look = min(first or now + _QUIET, now + _QUIET)
        elif self._prune_for_a_moment(database, now):
            self._writes_to_skip = _WRITES_BETWEEN_PRUNINGS
            return
        else:
            next_look = now + _QUIET  # Entries that expire one by one go in batches.
        if self._has_deleted:
            self._has_deleted = not database.scrub(0)
        self._quiet = range(now, next_look)

    def _prune_for_a_moment(self, database: Database, now: int) -> bool:
        """Returns whether there may be more."""
        from spacekit.store.deleting.due_steps import step  # Most commands find nothing due.

        with database.write() as tx, Ledger(tx, now) as ledger:
            end = time.monotonic() + _PRUNING_SECONDS
            while step(ledger):
                self._has_deleted = True
                if time.monotonic() > end:
                    first = due.first_time(tx)
                    return first is not None and first <= now
        return False
