"""Inside spacekit a time is a count of microseconds since the epoch."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple

from spacekit.core.errors import RefusedError

SECOND = 1_000_000
DAY = 24 * 3600 * SECOND

GivenTime = datetime | date | str
"""As a caller gives a time. Text is ISO 8601, or in a filter also an age such as `2h`."""

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def to_datetime(time: int) -> datetime:
    return _EPOCH + timedelta(0, 0, time)


def microseconds(span: timedelta) -> int:
    return span // timedelta(microseconds=1)


def from_datetime(moment: datetime) -> int:
    """A time without a zone is taken as UTC, as every time that spacekit prints is."""
    aware = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return microseconds(aware - _EPOCH)


def parsed_time(written: str) -> datetime | date | None:
    """An ISO 8601 date, or a date with a time. None for any other text."""
    text = written.strip().upper()
    with suppress(ValueError):
        return date.fromisoformat(text)
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    return None


def checked_time(name: str, given: object, *, end_of_day: bool = False) -> int | None:
    """A `GivenTime`, or None. A date alone stands for the start of its day, or else its end."""
    if given is None:
        return None
    moment = parsed_time(given) if isinstance(given, str) else given
    if isinstance(moment, datetime):
        return from_datetime(moment)
    if isinstance(moment, date):
        start = (moment - _EPOCH.date()).days * DAY
        return start + DAY - 1 if end_of_day else start
    raise RefusedError(
        f"`{name}` is not a date or a time.", "Write it as 2031-04-05 or 2031-04-05T14:30Z."
    )


class TimeRange(NamedTuple):
    """Both ends count. None leaves that end open."""

    since: int | None = None
    until: int | None = None


def checked_period(now: int, since: object = None, until: object = None) -> TimeRange:
    """Every filter by time is read here. A date stands for its whole day, an age for a time ago."""

    def end(name: str, given: object) -> int | None:
        if isinstance(given, str) and re.fullmatch(r"[0-9]+ ?[A-Za-z]+", given := given.strip()):
            # A filter deletes nothing, so here `30m` may be taken for minutes.
            return now - microseconds(written_age(re.sub(r"(?<=[0-9 ])m$", "min", given)))
        return checked_time(name, given, end_of_day=name == "until")

    first, last = end("since", since), end("until", until)
    if first is not None and last is not None and first > last:
        raise RefusedError("`since` is later than `until`.", "Swap them, or leave one out.")
    return TimeRange(first, last)


def last_moment(stated: object) -> int | None:
    """A date stands for its whole day, and a time without a fraction for its whole second."""
    time = checked_time("stated", stated, end_of_day=True)
    return time if time is None or time % SECOND else time + SECOND - 1


def written_age(written: str) -> timedelta:
    """`90d`, `2 weeks`, `12h`, `30min` or `45s`. A bare number is days."""
    if match := re.fullmatch(r"([0-9]{1,5}) ?([a-z]*)", written.strip().lower()):
        number, unit = int(match[1]), match[2]
        if unit == "m":  # Taking months for minutes would prune nearly everything.
            message = f"{written!r} could be minutes or months."
            raise RefusedError(message, f"Write {number}min or {number * 30}d.")
        for name in ("days", "weeks", "hours", "minutes", "seconds"):
            if name.startswith(unit):
                return timedelta(**{name: number})
    raise RefusedError(f"{written[:80]!r} is not an age such as 90d or 12h.")


def iso(moment: datetime) -> str:
    return moment.isoformat(timespec="microseconds").replace("+00:00", "Z")
