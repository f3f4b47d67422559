"""A conversation as `learn` sends it: checked, redacted, and cut into pieces."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import date
from typing import NamedTuple

from spacekit import limits
from spacekit.errors import RefusedError
from spacekit.runtime.input_checks import checked_items, item_of_batch
from spacekit.runtime.learning.message_forms import Spoken, spoken_in
from spacekit.search.passages import split_text

_MARK_CHARACTERS = 40
"""What the JSON around one text counts toward the size of a piece."""


class Said(NamedTuple):
    number: int
    """Of the message, counted from 1."""
    role: str
    text: str
    name: str | None
    time: date | None


def pieces_of(messages: object, redact: Callable[[str], str]) -> list[list[Said]]:
    """The conversation as `redact` leaves it, in pieces that each fit one request."""

    def cleaned(text: str) -> str:
        return redact(text.encode(errors="replace").decode()).strip()

    pieces, room, most = list[list[Said]](), 0, limits.MODEL_PIECE_CHARACTERS
    for number, (role, text, name, time) in list(_spoken(messages)):
        name = cleaned(name)[: limits.NAME_CHARACTERS] if name else None
        for part in split_text(whole, most) if (whole := cleaned(text)) else ():
            if len(part) > room:
                pieces.append([])
                room = most
            pieces[-1].append(Said(number, role, part, name, time))
            room -= len(part) + len(name or "") + _MARK_CHARACTERS * (2 if time else 1)
    return pieces


def _spoken(messages: object) -> Iterator[tuple[int, Spoken]]:
    if isinstance(messages, str):
        messages = [{"role": "user", "content": messages}]
    if isinstance(messages, bytes | Mapping) or not isinstance(messages, Iterable):
        raise RefusedError("learn takes a list of messages.", "Put a single one in a list.")
    room = limits.CONVERSATION_CHARACTERS
    for number, message in enumerate(checked_items("messages", messages, limits.MESSAGES), 1):
        with item_of_batch(number, "Nothing was learned", "message"):
            its_words = list(spoken_in(message))
        room -= sum(len(one.text) + len(one.name or "") for one in its_words)
        if room < 0:
            raise RefusedError(
                f"The words are past the limit of {limits.CONVERSATION_CHARACTERS:,} characters.",
                "Hand them over in several calls.",
            )
        yield from ((number, one) for one in its_words)
