"""One deployment of one Space: what every part of the runtime works with."""

import logging
from collections.abc import Callable

from spacekit.definitions.catalog import Catalog
from spacekit.errors import SpacekitError
from spacekit.runtime.context import checked_name
from spacekit.runtime.stamps import SECOND
from spacekit.store.database import Database

log = logging.getLogger("spacekit")


class Instance:
    def __init__(
        self, name: str, catalog: Catalog, database: Database, clock: Callable[[], float]
    ) -> None:
        self.name = checked_name("The instance name", name)
        self.catalog = catalog
        self._database: Database | None = database
        self._clock = clock

    @property
    def database(self) -> Database:
        if self._database is None:
            raise SpacekitError("This Space is closed.", "Use it inside its `with` block.")
        return self._database

    def now(self) -> int:
        return round(self._clock() * SECOND)

    def close(self) -> None:
        database, self._database = self._database, None
        if database:
            database.close()
            self.catalog.source.close()
