"""Check a model's tool call against the tools that it was offered."""

import json
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any, NamedTuple, TypeGuard

from spacekit.core.errors import RefusedError
from spacekit.core.text import listed, nearest
from spacekit.runtime.tools.tool import Tool

_FILE_TEXTS = ("file_text", "old_str", "new_str", "insert_text")
_WORDS_FOR_NOTHING = ("null", "none", "nil", "undefined")
_TARGETS = frozenset(
    """account agent collection context customer entry file folder id ids instance key memories
    memory namespace notebook org organization overlay owner path project scope session store
    target tenant thread user username workspace""".split()  # noqa: SIM905
)
"""To ignore an argument with such a name could read or write where the model did not mean to."""
_OF_THE_CALL = ("call", "use", "request", "trace", "span", "message", "correlation")
"""An id after one of these words, as in `toolCallId`, names the call and picks nothing."""
_MEANT_FOR_MEMORY = ("metadata", "stated", "where", "filter", "ttl", "expires", "supersedes")


class Arguments(NamedTuple):
    values: dict[str, Any]
    ignored: list[str]
    """The arguments that the tool does not have. Some clients add their own to every call."""

    def remark(self) -> str:
        """What the reply ends with."""
        if not self.ignored:
            return ""
        names = listed(self.ignored, 5)
        return f"\nIgnored, as this tool has no such argument: {names}."


def tool_named(offered: list[Tool], name: object) -> Tool:
    if tool := next((tool for tool in offered if tool.name == name), None):
        return tool
    names = ", ".join(tool.name for tool in offered)
    advice = f"Call one of: {names}." if names else "This agent has no memory tools."
    raise RefusedError(f"There is no tool {_quoted(name)}.", advice)


def checked_arguments(tool: Tool, arguments: object, scope_keys: Collection[str] = ()) -> Arguments:
    """`scope_keys` are the keys of the run's context, which a model must not seem to set."""
    properties, required = tool.schema["properties"], tool.schema["required"]
    usage = ", ".join(name if name in required else f"{name}?" for name in properties)
    advice = f"Call it again as {tool.name}({usage})."
    if isinstance(arguments, str):
        try:
            arguments = json.loads(arguments.strip() or "{}")
        except (ValueError, RecursionError):
            raise RefusedError("The arguments are not valid JSON.", advice) from None
    if not isinstance(arguments, Mapping | None):
        raise RefusedError("The arguments must be a JSON object.", advice)
    checked = Arguments({}, [])
    for name, value in (arguments or {}).items():
        # Strict tool modes fill every optional argument, often with an empty value.
        if value is None or (name not in required and is_blank(name, value)):
            continue
        if name in properties:
            checked.values[name] = _checked_value(name, value, properties[name], advice)
        elif _can_be_ignored(name, properties, scope_keys):
            checked.ignored.append(name)
        else:
            raise RefusedError(f"{tool.name} has no argument {_quoted(name)}.", advice)
    if missing := [name for name in required if name not in checked.values]:
        raise RefusedError(f"{tool.name} needs `{missing[0]}`.", advice)
    return checked


def is_blank(name: object, value: object) -> bool:
    """White space counts only in the text of a file. A word such as `null` is a query too."""
    if isinstance(value, str) and name not in _FILE_TEXTS:
        is_word = name != "query" and value.strip().lower() in _WORDS_FOR_NOTHING
        return is_word or not value.strip()
    return value in ("", [])


def ids_in(replaces: str | list[str]) -> list[str]:
    """The ids that a model gave as a list, or as one text with commas between them."""
    text = replaces if isinstance(replaces, str) else ",".join(replaces)
    return [id for id in text.replace(",", " ").split() if not is_blank("replaces", id)]


def _can_be_ignored(name: object, known: Collection[str], scope_keys: Collection[str]) -> bool:
    """Not if it would pick a scope or a target, or if it nearly is one of the `known` names."""
    if not _is_plain(name):  # The reply could not name it.
        return False
    words = _words_in(name)
    if words[-1:] == ["id"] and words[-2:-1] and words[-2] in _OF_THE_CALL:
        return True
    near = {*_TARGETS, *_MEANT_FOR_MEMORY, *known}
    if near.intersection(words) or any(words == _words_in(key) for key in scope_keys):
        return False
    plain = "_".join(words)
    if any(plain.startswith(real) or real.startswith(plain) for real in known):
        return False
    return not nearest(plain, near, 0.75)


def _words_in(name: str) -> list[str]:
    """`userId`, `user_id` and `User-ID` have the same."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z0-9]+", name)]


def _checked_value(name: str, value: object, schema: Mapping[str, Any], advice: str) -> object:
    if schema.get("items") != {"type": "string"}:
        return _converted(name, value, schema["type"], advice)
    if isinstance(value, str) and value.lstrip().startswith("["):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    items = value if isinstance(value, list) else [value]
    return [_converted(f"{name}[]", item, "string", advice) for item in items]


def _converted(name: str, value: object, kind: str, advice: str) -> object:
    """Models send numbers as text, and the other way round."""
    if isinstance(value, str) and (kind in ("array", "boolean") or name == "replaces"):
        with suppress(ValueError, RecursionError):
            read = json.loads(value.lower() if kind == "boolean" else value)
            value = read if isinstance(read, list | bool) else value
    if name == "replaces" and isinstance(value, list):
        return ",".join(str(_converted("replaces[]", id, kind, advice)) for id in value)
    is_number = type(value) is float or (type(value) is int and abs(value) < 10**64)
    if kind == "string" and (isinstance(value, str) or (is_number and name != "text")):
        return value if isinstance(value, str) else str(value)
    if kind == "boolean" and isinstance(value, int) and value in (0, 1):
        return bool(value)
    if kind == "array" and isinstance(value, list):
        return [
            _converted(f"{name}[{at}]", item, "integer", advice) for at, item in enumerate(value)
        ]
    is_scalar = is_number or isinstance(value, str)
    if kind == "integer" and is_scalar and re.fullmatch(r"-?[0-9]{1,9}(\.0)?", str(value)):
        return int(float(str(value)))
    raise RefusedError(f"`{name}` must be {'an' if kind[0] in 'ai' else 'a'} {kind}.", advice)


def _is_plain(name: object) -> TypeGuard[str]:
    """Whether a name that the model made up is too plain to be a secret or a mark."""
    return isinstance(name, str) and bool(re.fullmatch("[A-Za-z_-]{1,30}[0-9]{0,2}", name))


def _quoted(name: object) -> str:
    return f"'{name}'" if _is_plain(name) else "by that name"
