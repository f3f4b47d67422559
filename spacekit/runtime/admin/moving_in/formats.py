"""One record of our own, of mem0 or of LangGraph, as the arguments of `remember` and a context."""

import json
import re
from collections.abc import Mapping
from datetime import date
from typing import Any, Literal, NamedTuple, get_args

from spacekit import limits
from spacekit.errors import RefusedError
from spacekit.runtime.admin.moving_in import mem0
from spacekit.runtime.entries.metadata import is_plain

FactFormat = Literal["spacekit", "mem0", "langgraph"]

_MEM0_BOOKKEEPING = {"id", "memory", "hash", "metadata", "score", "created_at", "updated_at"}
_TEXT_FIELDS = ("text", "content", "memory", "fact", "data")
_ID = re.compile(r"[0-9]([^0-9]*[0-9]|$)")
"""A key of LangGraph can be a name, as `diet`. An id has two digits, or one at its end."""
HOW_TO_WRITE = {
    "spacekit": 'Write one object on each line, as {"text": "Prefers email.", "key": "contact"}.',
    "mem0": "Save what `get_all()` returns, with `json.dump`.",
    "langgraph": "Save `[item.dict() for item in store.search(...)]`, with `json.dump`.",
}


class Record(NamedTuple):
    item: object
    """As `remember_many` takes it."""
    context: Mapping[str, object]
    owner: str | None = None
    """Whose it was in the other program, as JSON."""
    is_owner_mapped: bool = False
    folder: str = ""
    """What else kept its key apart from an equal one there."""
    left_out: str | None = None
    """What it is counted as, if it no longer held there."""
    key_is_id: bool = False


class Reader:
    """`fields` gives the context key for a field of mem0, or for a position in a namespace."""

    def __init__(self, format: FactFormat, fields: Mapping[Any, str] | None, today: date) -> None:
        if format not in get_args(FactFormat):
            raise RefusedError(
                "There is no such format.", f"Use {', '.join(get_args(FactFormat))}."
            )
        self._format, self._today = format, today
        self._fields = {str(field): key for field, key in (fields or {}).items()}
        self._found_keys: set[str] | None = None
        """The context keys that some record has had a value for, once one is read."""
        if self._fields and format == "spacekit":
            message = "--map is for the formats mem0 and langgraph."
            raise RefusedError(message, 'Pass --format, or give each record a "context".')
        if format == "langgraph" and not all(f.isdecimal() and len(f) < 4 for f in self._fields):
            message = "For langgraph, --map takes a position in the namespace, counted from 0."
            raise RefusedError(message, 'For ["memories", "ann"], pass --map 1=user.')
        if len(set(self._fields.values())) < len(self._fields):
            raise RefusedError("--map gives one context key twice.", "Map one field to each key.")

    def read(self, data: Any) -> Record:
        if self._format == "spacekit":
            return _own(data)
        if (other := _format_of(data)) != self._format:
            help = f"Pass --format {other}." if other else HOW_TO_WRITE[self._format]
            raise RefusedError(f"It is not a record of {self._format}.", help)
        record = self._mem0(data) if self._format == "mem0" else self._langgraph(data)
        keys = {key for key, value in record.context.items() if value is not None}
        self._found_keys = keys.union(self._found_keys or ())
        return record

    def require_mapped_fields(self) -> None:
        """After the last record: a field that none of them has was probably mistyped."""
        for field, key in self._fields.items():
            if self._found_keys is not None and key not in self._found_keys:
                message = f"No record has {self._named(field)}. Nothing was remembered."
                raise RefusedError(message, "Check --map, as in user_id=user or 1=user.")

    def how_to_give(self, key: str) -> str:
        """The advice for a record that has no value for this key of the context."""
        for field, mapped in self._fields.items():
            if mapped == key:
                return f"Give the record {self._named(field)}."
        sources = {"mem0": f"--map user_id={key}", "langgraph": f"--map POSITION={key}"}
        source = sources.get(self._format, 'a "context" in each record')
        return f"Give it with {source}, or for all with --context {key}=VALUE."

    def _named(self, field: str) -> str:
        is_mem0 = self._format == "mem0"
        return f"the field '{field}'" if is_mem0 else f"a position {field} in its namespace"

    def _mem0(self, given: dict[str, Any]) -> Record:
        """Its id becomes the key, so that a later export replaces what has changed."""
        data = {mem0.python_name(name): value for name, value in given.items()}
        metadata = data.get("metadata") or {}
        if not isinstance(metadata, dict):
            raise RefusedError("Its metadata is not an object.", HOW_TO_WRITE["mem0"])
        others = {k: v for k, v in data.items() if k not in _MEM0_BOOKKEEPING and v is not None}
        details, last_day = metadata | others, mem0.last_day(metadata | others)
        user = details.get("user_id", details.get("userId"))
        mapped = {
            name if (name := mem0.python_name(field)) in details else field: key
            for field, key in self._fields.items()
        }
        context = {key: details.pop(field, None) for field, key in mapped.items()}
        item = _item(data["memory"], data.get("id"), data, details)
        left_out = "left_out" if data.get("replaced_by") else None
        if last_day and last_day < self._today:
            left_out = "expired"
        elif last_day:
            item["retention_days"] = min((last_day - self._today).days + 1, limits.RETENTION_DAYS)
        owner = None if user is None else json.dumps(user)
        is_mapped = "user_id" in map(mem0.python_name, mapped)
        return Record(item, context, owner, is_mapped, left_out=left_out, key_is_id=True)

    def _langgraph(self, data: dict[str, Any]) -> Record:
        namespace = dict(enumerate(data["namespace"]))
        context = {key: namespace.pop(int(at), None) for at, key in self._fields.items()}
        folder = "/".join(map(str, namespace.values()))
        text, details = _text_and_details(data["value"])
        details = ({"namespace": folder} if folder else {}) | details
        owner = json.dumps(list(context.values()) if context else data["namespace"])
        item = _item(text, data.get("key"), data, details)
        is_id = bool(_ID.search(str(data.get("key"))))
        return Record(item, context, owner, bool(context), folder, key_is_id=is_id)


def _format_of(data: Any) -> FactFormat | None:
    if isinstance(data, dict) and "memory" in data:
        return "mem0"
    if isinstance(data, dict) and "value" in data and isinstance(data.get("namespace"), list):
        return "langgraph"
    return None


def _own(data: Any) -> Record:
    if other := _format_of(data):
        raise RefusedError(f"It looks like a record of {other}.", f"Pass --format {other}.")
    if not (isinstance(data, dict) and "context" in data):
        return Record(data, {})
    return Record({name: data[name] for name in data if name != "context"}, data["context"])


def _item(
    text: object, key: object, data: Mapping[str, Any], details: Mapping[str, Any]
) -> dict[str, Any]:
    """The text is as of its last change, so that is its date. JavaScript has its own names."""
    times = (data.get(name) for name in ("updated_at", "updatedAt", "created_at", "createdAt"))
    flat = {name: value if is_plain(value) else _as_json(value) for name, value in details.items()}
    return {
        "text": text,
        "key": key,
        "stated": next(filter(None, times), None),
        "metadata": flat or None,
    }


def _text_and_details(value: Any) -> tuple[object, dict[str, Any]]:
    """LangGraph's value is any object. LangMem nests its text under `content`."""
    if not isinstance(value, dict):
        return value, {}
    for field in _TEXT_FIELDS:
        rest = {name: value[name] for name in value if name != field}
        if isinstance(value.get(field), str):
            return value[field], rest
        if field == "content" and isinstance(value.get(field), dict):
            text, details = _text_and_details(value[field])
            return text, rest | details
    return _as_json(value) if value else "", {}


def _as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
