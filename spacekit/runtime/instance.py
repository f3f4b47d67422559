"""One deployment of one Space: what every part of the runtime works with."""

import logging
import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from spacekit.core.errors import SpacekitError, StoreError
from spacekit.core.times import SECOND
from spacekit.definitions.catalog import Catalog
from spacekit.definitions.sources.source import NoFiles
from spacekit.definitions.space_file import space_name
from spacekit.runtime.auto_pruning import AutoPruner
from spacekit.runtime.input_checks import checked_name
from spacekit.runtime.ownership import GuardedDatabase
from spacekit.search.cache import IndexCache
from spacekit.search.embedder import Embedder, EmbedderChoice, embedder_for
from spacekit.store.database import Database, Transaction
from spacekit.store.drivers.location import database_at

if TYPE_CHECKING:
    from spacekit.search.reranker import Reranker, RerankerChoice

log = logging.getLogger("spacekit")

Progress = Callable[[int], object]
"""A long job calls this now and then, with the number of records that it has done."""


class SearchModelChoice(NamedTuple):
    """What searches by meaning and reranks, for the agents that ask for that."""

    embedder: EmbedderChoice = None
    reranker: "RerankerChoice" = None


class Instance:
    def __init__(
        self,
        name: str,
        catalog: Catalog,
        database: Database | None,
        clock: Callable[[], float],
        embedder: EmbedderChoice = None,
        before_write: Callable[..., object] | str | None = None,
        reranker: "RerankerChoice" = None,
    ) -> None:
        self.name = checked_name("The instance name", name)
        self.catalog = catalog
        self.before_write = (
            os.getenv("SPACEKIT_BEFORE_WRITE") or None if before_write is None else before_write
        )
        """The caller's hook, or its name."""
        self.index_cache, self.auto_pruner = IndexCache(), AutoPruner()
        self.outgrown: set[int] = set()
        """The hashes of the overlays that have been logged as past a budget."""
        self._database = database
        self._closed = False
        self._clock = clock
        self.search_models = SearchModelChoice(embedder, reranker)

    @property
    def database(self) -> Database:
        if self._closed:
            raise SpacekitError("This Space is closed.", "Use it inside its `with` block.")
        if self._database is None:
            raise StoreError(
                "A bundle has no default store, since a container would lose it unnoticed.",
                "Pass --store PATH-or-URL, set SPACEKIT_STORE, or pass store=... in Python. "
                "The store :memory: keeps nothing.",
            )
        if space := self.space:
            return GuardedDatabase(self._database, self.name, space)
        return self._database

    @cached_property
    def space(self) -> str | None:
        """The Space's name, as it was when the store was first needed."""
        return space_name(self.catalog.source)

    def read_name_again(self) -> None:
        vars(self).pop("space", None)

    def write(self, claim: bool) -> AbstractContextManager[Transaction]:
        """With `claim`, an instance that belongs to no Space becomes this one's."""
        database = self.database
        return database.write(claim) if isinstance(database, GuardedDatabase) else database.write()

    @cached_property
    def embedder(self) -> Embedder:
        return embedder_for(self.search_models.embedder)

    @cached_property
    def reranker(self) -> "Reranker":
        from spacekit.search.reranker import reranker_for

        return reranker_for(self.search_models.reranker)

    def sibling(self, name: str) -> "Instance":
        """Another instance of the same files in the same store. Do not close it."""
        other = Instance(name, self.catalog, self._database, self._clock)
        other.before_write, other.search_models = self.before_write, self.search_models
        other.index_cache, other.outgrown = self.index_cache, self.outgrown
        other.auto_pruner = self.auto_pruner
        return other

    def without_files(self) -> "Instance":
        """This instance as `Space.open_store` has it, whoever it belongs to. Do not close it."""
        other = Instance(self.name, Catalog(NoFiles()), self._database, self._clock)
        other._closed = self._closed
        return other

    @cached_property
    def without_store(self) -> "Instance":
        """The same files and models, on a store in memory that has no entries."""
        other = Instance(self.name, self.catalog, database_at(":memory:", None), self._clock)
        other.search_models = self.search_models
        return other

    def now(self) -> int:
        return round(self._clock() * SECOND)

    def close(self) -> None:
        self._closed = True
        self.catalog.source.close()
        if self._database:
            self._database.close()
        if "without_store" in vars(self):
            self.without_store.close()
