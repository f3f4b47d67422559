"""Times and ids. Inside spacekit a time is a count of microseconds since the epoch."""

import os
import re
from datetime import UTC, datetime, timedelta

SECOND = 1_000_000
DAY = 24 * 3600 * SECOND

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_DIGITS = "0123456789abcdefghjkmnpqrstvwxyz"  # In sort order, and without look-alikes.
_BYTE_TO_DIGIT = (_DIGITS * 8).encode()


def to_datetime(time: int) -> datetime:
    return _EPOCH + timedelta(0, 0, time)


def from_datetime(moment: datetime) -> int:
    """A time without a zone is taken as UTC, as every time that spacekit prints is."""
    aware = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return (aware - _EPOCH) // timedelta(microseconds=1)


def iso(moment: datetime) -> str:
    return moment.isoformat(timespec="microseconds").replace("+00:00", "Z")


def new_id(length: int = 12) -> str:
    return os.urandom(length).translate(_BYTE_TO_DIGIT).decode()


def new_run_id(now: int) -> str:
    """Sorts by time, so that new events land at the end of their table."""
    milliseconds = now // 1000
    return "".join(_DIGITS[milliseconds >> shift & 31] for shift in range(40, -1, -5)) + new_id(7)


def is_id(value: object) -> bool:
    """Whether `value` could be an id. Anything else is safe to call unknown without a query."""
    return isinstance(value, str) and bool(re.fullmatch("[0-9a-z]{1,64}", value))
