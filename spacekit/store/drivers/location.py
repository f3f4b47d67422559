"""From what a user passes as the store to a driver."""

import os
import re
from functools import partial
from pathlib import Path

from spacekit.core.errors import StoreError, needs_extra
from spacekit.store.database import Database
from spacekit.store.drivers.default_store import path_to_open
from spacekit.store.drivers.sqlite import SqliteDatabase

# A path is printed in messages, so a mistyped URL, which may hold a password, must not pass as one.
_LIKE_A_URL = r"(?i)\w\w://|^\W*postgres(ql)?(:|//)|\w\w:[^\\]*@|password\s*="


def database_at(store: str | os.PathLike[str] | None, folder: Path | None) -> Database | None:
    """Nothing is opened until the first transaction. Only a `folder` has a default store."""
    if store is None:
        return SqliteDatabase(partial(path_to_open, folder)) if folder else None
    location = os.fspath(store)
    if re.match(r"postgres(ql)?(\+\w+)?://", location):  # SQLAlchemy's URLs name a driver.
        with needs_extra("postgres", "A PostgreSQL store"):
            from spacekit.store.drivers.postgres import PostgresDatabase
        return PostgresDatabase(location)
    if not location or re.search(_LIKE_A_URL, location):
        raise StoreError(
            "The store is not a file's path or a PostgreSQL URL.",
            "Pass a path such as store.db, postgresql://USER@HOST/DATABASE, or :memory:.",
        )
    return SqliteDatabase(location)
