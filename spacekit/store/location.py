"""From what a user passes as the store to a driver."""

import os
import re
from pathlib import Path

from spacekit.definitions.names import STATE_FOLDER
from spacekit.errors import StoreError
from spacekit.store.database import Database
from spacekit.store.sqlite import SqliteDatabase


def default_path(space: Path) -> Path:
    return space / STATE_FOLDER / "store.db"


def database_at(store: str | os.PathLike[str] | None, folder: Path | None) -> Database | None:
    """Nothing is opened until the first transaction. Only a `folder` has a default store."""
    if store is None:
        return SqliteDatabase(str(default_path(folder)), own_folder=True) if folder else None
    location = os.fspath(store)
    if not location or re.match(r"\w[\w+.-]+://", location):
        raise StoreError(
            "The store is not a file's path.", "Pass a path such as store.db, or :memory:."
        )
    return SqliteDatabase(location)
