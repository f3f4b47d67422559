"""Inside spacekit a time is a count of microseconds since the epoch."""

from datetime import UTC, datetime, timedelta
from typing import Any

SECOND = 1_000_000
DAY = 24 * 3600 * SECOND

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def to_datetime(time: int) -> datetime:
    return _EPOCH + timedelta(0, 0, time)


def from_datetime(moment: datetime) -> int:
    """A time without a zone is taken as UTC, as every time that spacekit prints is."""
    aware = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return (aware - _EPOCH) // timedelta(microseconds=1)


def iso(moment: datetime) -> str:
    return moment.isoformat(timespec="microseconds").replace("+00:00", "Z")


def jsonable(fields: dict[str, Any]) -> dict[str, Any]:
    """`fields`, with each `datetime` as ISO 8601 text."""
    return {name: iso(v) if isinstance(v, datetime) else v for name, v in fields.items()}
