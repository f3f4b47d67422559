"""Results as JSON values, for `--json` and the HTTP API."""

from datetime import datetime
from typing import Any

from spacekit.core.times import iso


class AsJson:
    """A base for the dataclasses that callers get."""

    def as_dict(self) -> dict[str, Any]:
        """Its fields as JSON values."""
        return jsonable(vars(self))


def jsonable(fields: dict[str, Any]) -> dict[str, Any]:
    """`fields`, with each time as ISO 8601 text and each `AsJson` as its fields, in lists too."""
    return {name: _json_value(value) for name, value in fields.items()}


def _json_value(value: object) -> object:
    if isinstance(value, datetime):
        return iso(value)
    if isinstance(value, list):
        return list(map(_json_value, value))
    return value.as_dict() if isinstance(value, AsJson) else value
