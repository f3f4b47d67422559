"""What was said in a conversation in OpenAI's, Anthropic's or pydantic-ai's form.

Only the words of the user and the assistant count. A system prompt would repeat the memory, and
what a tool returned is nobody's statement, and the likeliest place for planted text.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from spacekit import limits
from spacekit.errors import RefusedError
from spacekit.search.passages import split_text

_SILENT_ROLES = ("system", "developer", "tool", "function")
_TOOL_ITEM = r"^(reasoning|compaction|item_reference|mcp_\w+)$|_(call|output)$"
"""OpenAI's Responses API lists these among the messages."""
_ROLE_OF_PART = {"user-prompt": "user", "text": "assistant"}
_MARK_CHARACTERS = 40
"""What the JSON around one text counts toward the size of a piece."""


class Said(NamedTuple):
    number: int
    """Of the message, counted from 1."""
    role: str
    text: str


def pieces_of(messages: object, redact: Callable[[str], str]) -> list[list[Said]]:
    """The conversation as `redact` leaves it, in pieces that each fit one request."""
    if isinstance(messages, str):
        messages = [{"role": "user", "content": messages}]
    if isinstance(messages, bytes | Mapping) or not isinstance(messages, Iterable):
        raise RefusedError("learn takes a list of messages.", "Put a single one in a list.")
    pieces, room, most = list[list[Said]](), 0, limits.MODEL_PIECE_CHARACTERS
    for number, message in enumerate(messages, 1):
        for role, text in _spoken(message, number):
            whole = redact(text.encode(errors="replace").decode()).strip()
            for part in split_text(whole, most) if whole else ():
                if len(part) > room:
                    pieces.append([])
                    room = most
                pieces[-1].append(Said(number, role, part))
                room -= len(part) + _MARK_CHARACTERS
    return pieces


def _spoken(message: object, number: int) -> Iterator[tuple[str, str]]:
    role, parts = _field(message, "role"), _field(message, "parts")
    content = _field(message, "content")
    if role in ("user", "assistant") and isinstance(content, str | list | tuple):
        yield role, _text_of(content)
    elif _field(message, "kind") in ("request", "response") and isinstance(parts, list | tuple):
        for part in parts:
            if role := _ROLE_OF_PART.get(str(_field(part, "part_kind"))):
                yield role, _text_of(_field(part, "content"))
    elif not _is_silent(message):
        error = RefusedError(
            f"Message {number} is not in OpenAI's, Anthropic's or pydantic-ai's form, so nothing "
            "was learned.",
            'Write each as {"role": "user", "content": "..."}, with the role user or assistant.',
        )
        error.item = number
        raise error


def _is_silent(message: object) -> bool:
    """Whether it is of a known kind that holds no words of the user or the assistant."""
    if (role := _field(message, "role")) == "assistant":
        return not _field(message, "parts") and not _field(message, "text")
    return role in _SILENT_ROLES or bool(re.search(_TOOL_ITEM, str(_field(message, "type"))))


def _text_of(content: object) -> str:
    """Of a text or a list of blocks. Images, thinking, tool calls and their results have none."""
    texts = []
    for block in content if isinstance(content, list | tuple) else [content]:
        if _field(block, "type") in ("text", "input_text", "output_text"):
            block = _field(block, "text")
        elif _field(block, "kind") == "text-content":
            block = _field(block, "content")
        if isinstance(block, str):
            texts.append(block)
    return "\n".join(texts)


def _field(value: object, name: str) -> Any:
    """An SDK has its messages as objects, and as JSON they are mappings."""
    return value.get(name) if isinstance(value, Mapping) else getattr(value, name, None)
