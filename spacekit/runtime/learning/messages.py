"""A conversation as `learn` sends it: checked, redacted, and cut into pieces."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime
from typing import Any, NamedTuple

from spacekit.core import limits
from spacekit.core.errors import RefusedError
from spacekit.core.times import SECOND, checked_time, last_moment, parsed_time
from spacekit.runtime.input_checks import checked_items, item_of_batch
from spacekit.search.passages import split_text

_SPEAKERS = {
    **dict.fromkeys(["user", "human"], "user"),
    **dict.fromkeys(["assistant", "ai", "model"], "assistant"),
}
_SILENT_ROLES = ("system", "developer", "tool", "function", "remove", "data")
_ROLE_OF_PART = {"user-prompt": "user", "text": "assistant"}
_TIME_FIELDS = ("timestamp", "created_at", "createdAt")
_DETAILS = ("metadata", "additional_kwargs", "response_metadata")
_LAST_SECOND = 10**11
"""A greater number counts milliseconds, as JavaScript does."""
_MARK_CHARACTERS = 40
"""What the JSON around one text counts toward the size of a piece."""
_LONGEST_TURN = 5 * 60 * SECOND


class _Spoken(NamedTuple):
    role: str
    text: str
    name: str | None
    time: date | None
    """As the message gave it. Its zone tells which day "yesterday" was."""


def _spoken_in(message: object) -> Iterator[_Spoken]:
    """Who said what, and when, in one message as a framework makes it.

    Only the words of the user and the assistant count. A system prompt would repeat the memory, and
    what a tool returned is nobody's statement, and the likeliest place for planted text. Raises for
    a form that is not known, since its words would be lost unnoticed.
    """
    role, message = _role_and_fields(message)
    kind, parts, content = (_field(message, name) for name in ("kind", "parts", "content"))
    if kind in ("request", "response") and isinstance(parts, list | tuple):
        yield from _of_pydantic_ai(message, parts)
    elif role in _SPEAKERS and isinstance(content if parts is None else parts, str | list | tuple):
        name = _field(message, "name")
        text = _text_of(parts) or _text_of(content)
        yield _Spoken(
            _SPEAKERS[role], text, name if isinstance(name, str) else None, _time(message)
        )
    elif not _is_silent(role, message):
        raise _unknown_form()


def _unknown_form() -> RefusedError:
    return RefusedError(
        "It is in no form that spacekit knows.",
        'Write each as {"role": "user", "content": "..."}, with the role user or assistant.',
    )


def _role_and_fields(message: object) -> tuple[str, object]:
    """LangChain has pairs, objects with the role as their `type`, and two wrappers for JSON."""
    if isinstance(message, list | tuple) and len(message) == 2:
        message = {"role": message[0], "content": message[1]}
    kind, path = _field(message, "type"), _field(message, "id")
    if kind == "constructor" and isinstance(path, list) and path:
        kind, message = path[-1], _field(message, "kwargs")
    elif isinstance(data := _field(message, "data"), Mapping) and "content" in data:
        message = data
    role = _field(message, "role") or kind
    if not isinstance(role, str):
        return "", message
    return str.lower(role).strip().removesuffix("chunk").removesuffix("message"), message


def _is_silent(role: str, message: object) -> bool:
    if _SPEAKERS.get(role) == "assistant":  # It only called a tool.
        return not any(_field(message, name) for name in ("content", "parts", "text", "message"))
    if role in _SILENT_ROLES:
        return True
    # OpenAI's Responses API lists tool calls and the like among the messages, and adds new types.
    kind = _field(message, "type")
    if _field(message, "role") or not (isinstance(kind, str) and re.fullmatch("[a-z0-9_.]+", kind)):
        return False
    has_words = kind in ("message", "text") or isinstance(_field(message, "content"), str)
    return not (has_words or _SPEAKERS.keys() & kind.split("_"))


def _of_pydantic_ai(message: object, parts: Any) -> Iterator[_Spoken]:
    for part in parts:
        kind = str(_field(part, "part_kind"))
        role = _field(part, "speaker") if kind == "speech" else _ROLE_OF_PART.get(kind)
        if role in ("user", "assistant"):
            text = _text_of(_field(part, "transcript" if kind == "speech" else "content"))
            yield _Spoken(role, text, None, _time(part) or _time(message))


def _text_of(content: object) -> str:
    """Of a text or a list of blocks. Images, thinking, tool calls and their results have none."""
    texts = []
    for block in content if isinstance(content, list | tuple) else [content]:
        kind = _field(block, "type")
        if _field(block, "kind") == "text-content":
            block = _field(block, "content")
        elif kind in ("audio", "input_audio", "output_audio"):
            block = _field(block, "transcript")
        elif kind in ("text", "input_text", "output_text"):
            text = _field(block, "text")
            block = _field(text, "value") if _field(text, "value") is not None else text
            if not isinstance(block, str):
                raise _unknown_form()
        elif kind is None and not isinstance(block, str):
            block = None if _field(block, "thought") else _field(block, "text")
        if isinstance(block, str):
            texts.append(block)
    return "\n".join(texts)


def _time(message: object) -> date | None:
    places = (message, *(_field(message, name) for name in _DETAILS))
    given = (_field(place, name) for place in places for name in _TIME_FIELDS)
    if not (time := next(filter(None, given), _field(message, "date"))) or isinstance(time, date):
        return time or None
    with suppress(ValueError, OverflowError, OSError):
        if re.fullmatch(r"[0-9]{9,13}(\.[0-9]+)?", text := str(time).strip().upper()):
            number = float(text)
            return datetime.fromtimestamp(number if number < _LAST_SECOND else number / 1000, UTC)
        if written := parsed_time(text):
            return written
    raise RefusedError(
        "Its date cannot be read.",
        "Write it as 2031-04-05T14:30Z or as seconds since 1970, or leave it out.",
    )


def _field(value: object, name: str) -> Any:
    """An SDK has its messages as objects, and as JSON they are mappings."""
    return value.get(name) if isinstance(value, Mapping) else getattr(value, name, None)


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

    pieces, characters_left, most = list[list[Said]](), 0, limits.MODEL_PIECE_CHARACTERS
    for number, (role, text, name, time) in list(_spoken(messages)):
        name = cleaned(name)[: limits.NAME_CHARACTERS] if name else None
        for part in split_text(whole, most) if (whole := cleaned(text)) else ():
            if len(part) > characters_left:
                pieces.append([])
                characters_left = most
            pieces[-1].append(Said(number, role, part, name, time))
            characters_left -= len(part) + len(name or "") + _MARK_CHARACTERS * (2 if time else 1)
    return pieces


def _spoken(messages: object) -> Iterator[tuple[int, _Spoken]]:
    if isinstance(messages, str):
        messages = [{"role": "user", "content": messages}]
    if isinstance(messages, bytes | Mapping) or not isinstance(messages, Iterable):
        raise RefusedError("learn takes a list of messages.", "Put a single one in a list.")
    characters_left = limits.CONVERSATION_CHARACTERS
    for number, message in enumerate(checked_items("messages", messages, limits.MESSAGES), 1):
        with item_of_batch(number, "Nothing was learned", "message"):
            its_words = list(_spoken_in(message))
        characters_left -= sum(len(one.text) + len(one.name or "") for one in its_words)
        if characters_left < 0:
            raise RefusedError(
                f"The words are past the limit of {limits.CONVERSATION_CHARACTERS:,} characters.",
                "Hand them over in several calls.",
            )
        yield from ((number, one) for one in its_words)


class Turn(NamedTuple):
    """A message and the reply to it, which date the facts in it. Without a date, it is now."""

    start: int | None = None
    end: int | None = None
    """What an agent remembered until then came of this message, and is no newer than it."""

    @classmethod
    def of(cls, piece: Sequence[Said], message: int | None, now: int) -> "Turn":
        """That of the message which a model names, or else of the user's last."""
        users = [said for said in piece if said.role == "user"]
        said = next((one for one in piece if one.number == message), (users or piece)[-1])
        start = checked_time("date", said.time)
        if start is None or not 0 <= start <= now:
            return cls()
        later = (last_moment(one.time) for one in users if one.number > said.number)
        longest = (last_moment(said.time) or start) + _LONGEST_TURN
        return cls(start, min([longest, *(time for time in later if time and time > start)]))

    def ended_before(self, stated: int) -> bool:
        return self.end is not None and self.end < stated
