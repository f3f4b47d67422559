"""One instance, one Space: a Space with a name uses only the instances that no other name has."""

import shlex
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from spacekit.core.errors import RefusedError
from spacekit.store import spaces
from spacekit.store.database import Database, Transaction

OUTSIDE_A_SPACE = "run the command with --store outside any Space, or use `Space.open_store`"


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
