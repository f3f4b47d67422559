"""The form that readers of traces and sessions rely on in stored JSON, for checking an import.

A shape is a type, a function that judges a value, `[shape]` for a list, or a dict of the fields
of an object. A field whose name ends in `?` may be null. Other fields may be there too.
"""

from collections.abc import Callable, Mapping
from typing import Any

from spacekit.runtime.times import is_id
from spacekit.text import storable


def _fits(value: Any, shape: Any) -> bool:
    if isinstance(shape, type):
        return type(value) is shape
    if isinstance(shape, list):
        return isinstance(value, list) and all(_fits(item, shape[0]) for item in value)
    if isinstance(shape, dict):
        return isinstance(value, dict) and _fault(value, shape) is None
    return bool(shape(value))


def _fault(value: Mapping[str, Any], shape: Mapping[str, Any]) -> str | None:
    for field, inner in shape.items():
        name = field.removesuffix("?")
        if name not in value:
            return name
        if not (_fits(value[name], inner) or (name != field and value[name] is None)):
            return name
    return None


def _each(shape: Any) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, dict) and _fits(list(value.values()), [shape])


def _text(value: Any) -> bool:
    return isinstance(value, str) and storable(value)


def _number(value: Any) -> bool:
    return type(value) is int and 0 <= value < 2**63


def _block(value: Any) -> bool:
    match value:
        case [digest, str(), list(attributes)]:
            pairs = _fits(attributes, [[str]]) and all(len(pair) == 2 for pair in attributes)
            return pairs and _text(digest)
    return False


_PROMPT: dict[str, Any] = {"format": _number, "instructions": _text, "protocol": _text}
_SECTION: dict[str, Any] = {
    "rank": _number,
    "description?": str,
    "blocks": [_block],
    "versions": _each(_number),
    "shared": bool,
    "notice?": str,
}
_READ: dict[str, Any] = {"memory": str, "shown": _number, "omitted": _number, "characters": _number}
_READ |= {"entries": [is_id]}
_SNAPSHOT = {
    "instructions": _text,
    "names": [str],
    "kept": [{"address": str, "fields": _READ, "refs": _SECTION}],
}

_COMMON: dict[str, Any] = {
    "text?": str,
    "reason?": str,
    "entry?": is_id,
    "warnings": [str],
    "counts": _each(int),
}
"""Checked in any event that has them."""
_DATA: dict[str, dict[str, Any]] = {
    "run.started": {"context": _each(str), "session?": str, "commit?": str, "bundle?": str},
    "run.finished": {"status": str},
    "memory.read": _READ,
    "memory.read_failed": {"memory": str},
    "memory.refused": {"memory?": str},
    "memory.remembered": {"memory": str, "entry": is_id, "outcome": str},
    "memory.edited": {"entry": is_id},
    "memory.forgotten": {"entry": is_id},
}
_NEED_REFS = ("memory.read", "memory.remembered")


def event_fault(event: Mapping[str, Any]) -> str | None:
    """The path of the first field of `data` or `refs` that a reader would trip over."""
    type, data, refs = event["type"], event["data"], event["refs"]
    shape = {field: inner for field, inner in _COMMON.items() if field.removesuffix("?") in data}
    if "counts" in data:
        shape["actor"] = str
    if type.startswith("memory.read") and (refs or "entries" in data):  # A part of the prompt.
        shape |= {"memory": str} | ({"entries": [is_id]} if "entries" in data else {})
    if name := _fault(data, shape | _DATA.get(type, {})):
        return f"data.{name}"
    if shadowed := data.keys() & {"v", "type", "seq", "time"}:
        return f"data.{min(shadowed)}"
    if refs is None:
        return "refs" if type in _NEED_REFS else None
    shape = _SECTION if type.startswith("memory.read") else _PROMPT if type == "run.started" else {}
    if "entry" in data and data["entry"] is None:  # `refs` would lead to its text.
        return "data.entry"
    name = _fault(refs, shape | ({"version": _number} if "entry" in data else {}))
    return f"refs.{name}" if name else None


def is_snapshot(value: Any) -> bool:
    return _fits(value, _SNAPSHOT)
