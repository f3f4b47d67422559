"""One deployment of one Space: what every part of the runtime works with.

One instance, one Space: a Space with a name uses only the instances that no other name has.
"""

import logging
import os
import shlex
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from spacekit.core.errors import RefusedError, SpacekitError, StoreError
from spacekit.core.times import SECOND
from spacekit.definitions.catalog import Catalog
from spacekit.definitions.sources.source import NoFiles
from spacekit.definitions.space_file import space_name
from spacekit.runtime.auto_pruning import AutoPruner
from spacekit.runtime.input_checks import checked_name
from spacekit.search.cache import IndexCache
from spacekit.search.embedder import Embedder, EmbedderChoice, embedder_for
from spacekit.store import spaces
from spacekit.store.database import Database, Transaction
from spacekit.store.drivers.location import database_at

if TYPE_CHECKING:
    from spacekit.search.reranker import Reranker, RerankerChoice


OUTSIDE_A_SPACE = "run the command with --store outside any Space, or use `Space.open_store`"
log = logging.getLogger("spacekit")
Progress = Callable[[int], object]
"""A long job calls this now and then, with the number of records that it has done."""


class OtherSpaceError(RefusedError):
    """The instance belongs to a Space with another name."""


class GuardedDatabase:
    """The store as a Space with a name has it.

    Every transaction checks whose the instance is, so no caller can forget to, and a process that
    is running notices a rename or an erasure at once.
    """

    def __init__(self, database: Database, instance: str, space: str) -> None:
        self._database, self._instance, self._space = database, instance, space
        self.label = database.label

    def read(self) -> AbstractContextManager[Transaction]:
        return self._checked(self._database.read())

    def write(self, claim: bool = False) -> AbstractContextManager[Transaction]:
        return self._checked(self._database.write(), claim)

    def is_new(self) -> bool:
        return self._database.is_new()

    def scrub(self, seconds: float) -> bool:
        return self._database.scrub(seconds)

    def close(self) -> None:
        self._database.close()

    @contextmanager
    def _checked(
        self, transaction: AbstractContextManager[Transaction], claim: bool = False
    ) -> Iterator[Transaction]:
        with transaction as tx:
            if claim:
                spaces.claim(tx, self._instance, self._space)
            spaces.check_first(tx, self._instance, self._check)
            yield tx

    def _check(self, owner: str) -> None:
        if owner != self._space:
            rename = shlex.join([owner, self._space, "--instance", self._instance])
            raise OtherSpaceError(
                f"{belongs_to(self._instance, owner)}, and this Space is '{self._space}'.",
                "Give this Space another --instance or --store. If it is the same Space under a "
                f"new name, run `spacekit store rename-space {rename}` on this store.",
            )


def belongs_to(instance: str, owner: str) -> str:
    return f"The instance '{instance}' belongs to the Space '{owner}'"


def of_other_spaces(tx: Transaction, space: str | None) -> dict[str, str]:
    """The instances that are closed to the Space with this name, each with its owner."""
    owners = spaces.names(tx) if space else {}
    return {instance: owner for instance, owner in owners.items() if owner != space}


def require_all_instances(tx: Transaction, space: str | None, otherwise: str) -> None:
    """For a job on the whole store. A backup or an erasure that left some out would mislead."""
    for instance, owner in of_other_spaces(tx, space).items():
        raise RefusedError(
            f"{belongs_to(instance, owner)}, so '{space}' cannot act on the whole store.",
            f"{otherwise} For all instances, {OUTSIDE_A_SPACE}.",
        )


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
