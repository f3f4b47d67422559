"""Carry what a change has to say to the page that follows it.

An address holds only a message's id, so no link can make the page say something.
"""

import secrets
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from spacekit.authoring.changes import Edit
from spacekit.authoring.editor import Editor

_MOST_KEPT = 200


class Message(NamedTuple):
    text: str
    """What happened. It may quote a user's text."""
    notes: Sequence[str] = ()
    """The library's warnings."""
    links: Mapping[str, str] = {}
    """Addresses, by their labels."""
    is_whole: bool = True
    """False if not all that the person asked for was done."""
    take_back: Callable[[Editor], Edit] | None = None


class Messages:
    def __init__(self) -> None:
        self._by_id: dict[str, Message] = {}
        self._lock = threading.Lock()

    def keep(self, message: Message) -> str:
        with self._lock:
            self._by_id[id := secrets.token_hex(12)] = message
            if len(self._by_id) > _MOST_KEPT:
                del self._by_id[next(iter(self._by_id))]
        return id

    def peek(self, id: str) -> Message | None:
        return self._by_id.get(id)

    def take(self, id: str) -> Message | None:
        """Only once, as it may quote a text that is erased later. An offer to take back stays."""
        with self._lock:
            if (message := self._by_id.get(id)) and not message.take_back:
                del self._by_id[id]
        return message
