"""One caller's calls of `learn` take turns, across processes, so each sees the last's changes.

No lock of the store is held while a model thinks, and no other kind of call waits for this.
"""

import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from spacekit.errors import SpacekitError
from spacekit.runtime.instance import Instance
from spacekit.runtime.times import SECOND
from spacekit.store import learners
from spacekit.store.learners import Place
from spacekit.text import canonical_json, hash64

LAPSE_SECONDS = 15
"""How long a call that was killed holds up the next."""
_LONGEST_PAUSE = 0.25


def caller_number(instance: str, agent: str, context: Mapping[str, str]) -> int:
    return hash64(canonical_json([instance, agent, context]))


@contextmanager
def turn_of(instance: Instance, caller: int) -> Iterator[None]:
    with instance.database.write() as tx:
        place = learners.join(tx, caller, instance.now(), _lapse(instance))
    done = threading.Event()
    keeper = threading.Thread(target=_keep, args=(instance, place, done), daemon=True)
    keeper.start()
    try:
        _wait(instance, place)
        yield
    finally:
        done.set()
        keeper.join()
        with suppress(SpacekitError), instance.database.write() as tx:  # Or else it lapses.
            learners.leave(tx, place)


def _wait(instance: Instance, place: Place) -> None:
    pause = 0.01
    while True:
        with instance.database.read() as tx:
            if learners.is_first(tx, place, instance.now()):
                return
        time.sleep(pause := min(2 * pause, _LONGEST_PAUSE))


def _keep(instance: Instance, place: Place, done: threading.Event) -> None:
    while not done.wait(LAPSE_SECONDS / 3):
        with suppress(SpacekitError), instance.database.write() as tx:  # The call will report it.
            learners.keep(tx, place, _lapse(instance))


def _lapse(instance: Instance) -> int:
    return instance.now() + LAPSE_SECONDS * SECOND
