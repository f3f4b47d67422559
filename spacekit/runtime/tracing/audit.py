"""What a person does to the store. Each action is traced like a run, under its actor."""

import getpass
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from spacekit.core.errors import RefusedError
from spacekit.runtime.input_checks import checked_name
from spacekit.runtime.instance import Instance
from spacekit.runtime.tracing.recorder import Recorder
from spacekit.store import traces
from spacekit.store.database import Transaction
from spacekit.store.ledger import Ledger


class Action(NamedTuple):
    id: str
    """The id under which the action is traced, as a run is."""
    instance: str
    actor: str
    tx: Transaction
    ledger: Ledger
    recorder: Recorder


def actor_name(actor: str | None) -> str:
    try:
        return checked_name("The actor", actor or os.getenv("SPACEKIT_ACTOR") or getpass.getuser())
    except (KeyError, OSError):  # A container's user may have no name.
        message = "The system's user has no name to record as the actor."
        raise RefusedError(message, "Pass --actor NAME, or set SPACEKIT_ACTOR.") from None


@contextmanager
def action(instance: Instance, actor: str | None, *, claim: bool = True) -> Iterator[Action]:
    """One transaction for a change and its events. `claim` is that of `Instance.write`."""
    name = actor_name(actor)
    recorder = Recorder(instance, actor=name, claim=claim)
    with recorder.transaction() as tx, Ledger(tx, instance.now()) as ledger:
        yield Action(recorder.run.id, instance.name, name, tx, ledger, recorder)
        if recorder.has_pending:
            traces.finish_run(tx, recorder.run.id, instance.now(), "ok")
        else:
            traces.delete(tx, [recorder.run.id])
