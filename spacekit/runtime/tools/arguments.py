"""Check a model's tool call against the tools that it was offered."""

import json
import re
from collections.abc import Mapping
from typing import Any

from spacekit.errors import RefusedError
from spacekit.runtime.tools.tool import Tool


def tool_named(offered: list[Tool], name: object) -> Tool:
    if tool := next((tool for tool in offered if tool.name == name), None):
        return tool
    names = ", ".join(tool.name for tool in offered)
    advice = f"Call one of: {names}." if names else "This agent has no memory tools."
    raise RefusedError(f"There is no tool {_quoted(name)}.", advice)


def checked_arguments(tool: Tool, arguments: object) -> dict[str, Any]:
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
    checked = {}
    for name, value in (arguments or {}).items():
        # Strict tool modes fill every optional argument, often with an empty value.
        if value is None or (name not in required and _is_blank(name, value)):
            continue
        if name not in properties:
            raise RefusedError(f"{tool.name} has no argument {_quoted(name)}.", advice)
        checked[name] = _converted(name, value, properties[name]["type"], advice)
    if missing := [name for name in required if name not in checked]:
        raise RefusedError(f"{tool.name} needs `{missing[0]}`.", advice)
    return checked


def _is_blank(name: object, value: object) -> bool:
    """White space counts only in the text of a file."""
    if isinstance(value, str) and name not in ("old_str", "new_str", "insert_text"):
        return not value.strip()
    return value in ("", [])


def _converted(name: str, value: object, kind: str, advice: str) -> object:
    if kind == "string" and (isinstance(value, str) or (name == "key" and type(value) is int)):
        return value
    if kind == "array" and isinstance(value, list):
        return [
            _converted(f"{name}[{at}]", item, "integer", advice) for at, item in enumerate(value)
        ]
    is_scalar = isinstance(value, str | float) or (type(value) is int and abs(value) < 10**9)
    if kind == "integer" and is_scalar and re.fullmatch(r"-?[0-9]{1,9}(\.0)?", str(value)):
        return int(float(str(value)))
    raise RefusedError(f"`{name}` must be {'a' if kind == 'string' else 'an'} {kind}.", advice)


def _quoted(name: object) -> str:
    """A name that the model made up, if it is too plain to be a secret or a mark."""
    plain = isinstance(name, str) and re.fullmatch("[A-Za-z_]{1,24}", name)
    return f"'{name}'" if plain else "by that name"
