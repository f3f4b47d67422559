"""Take users' text out of events, going by the events' definitions."""

import json
from collections.abc import Mapping
from functools import cache
from types import NoneType
from typing import Any, get_args

from msgspec import Struct, UnsetType
from msgspec.structs import fields

from spacekit.core.text import canonical_json
from spacekit.runtime.tracing.events import ENVELOPE, NOT_PRIVATE, definition_of
from spacekit.store import traces
from spacekit.store.database import Transaction
from spacekit.store.traces import EventRow


def redact_run(tx: Transaction, run: str) -> None:
    """Keep that a run happened, and drop all that its caller or its model said."""
    traces.mark_erased(tx, run)
    stored = traces.events_of(tx, run)
    traces.replace(tx, [blank for row in stored if (blank := redacted(row)) != row])


def redacted(row: EventRow) -> EventRow:
    data = json.loads(row.data)
    if (blank := without_user_text(row.type, data)) == data:
        return row
    return row._replace(data=canonical_json(blank | {"erased": True}), due=None)


def without_user_text(event_type: str, event: Mapping[str, Any]) -> dict[str, Any]:
    """Blank every field that the event's definition does not show to be free of users' text."""
    kept = _fields_without_user_text(definition_of(event_type))
    return {name: value if name in kept else _blank(value) for name, value in event.items()}


@cache
def _fields_without_user_text(definition: type[Struct]) -> set[str]:
    return {*ENVELOPE, *(one.name for one in fields(definition) if not _holds_user_text(one.type))}


def _holds_user_text(annotation: Any) -> bool:
    if isinstance(annotation, type) and issubclass(annotation, Struct):
        return any(_holds_user_text(field.type) for field in fields(annotation))
    if parts := get_args(annotation):
        return NOT_PRIVATE not in parts and any(map(_holds_user_text, parts))
    return annotation not in (bool, int, float, NoneType, UnsetType)


def _blank(value: object) -> object:
    if isinstance(value, dict | list):
        return type(value)()
    return None if value else value
