"""Calendar arithmetic on spans of days. Weeks start on Monday.

A day that the calendar lacks raises `ValueError` or `OverflowError`, as `date` does.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import date, timedelta
from typing import NamedTuple, TypeVar

_T = TypeVar("_T")
_MONTHS_IN = {"month": 1, "quarter": 3, "year": 12}
_SATURDAY = 5


class DaySpan(NamedTuple):
    first: date
    last: date
    """It is a part of the span."""


def existing(make: Callable[[_T], DaySpan], values: Iterable[_T]) -> list[DaySpan]:
    """The span of each value, leaving out those that the calendar lacks, such as 31 February."""
    spans = []
    for value in values:
        with suppress(ValueError, OverflowError):
            spans.append(make(value))
    return spans


def days(first: date, count: int = 1) -> DaySpan:
    return DaySpan(first, first + timedelta(count - 1))


def months(year: int, month: int, count: int = 1) -> DaySpan:
    first = date(year, month, 1)
    return DaySpan(first, moved(first, count, "month") - timedelta(1))


def moved(day: date, count: int, unit: str) -> date:
    """The day `count` units later. A month after 31 March is 30 April."""
    if unit not in _MONTHS_IN:
        return day + timedelta(count if unit == "day" else 7 * count)
    year, month = divmod(day.year * 12 + day.month - 1 + count * _MONTHS_IN[unit], 12)
    result = date(year, month + 1, 1) + timedelta(day.day - 1)
    return result if result.day == day.day else result - timedelta(result.day)


def whole(unit: str, day: date) -> DaySpan:
    """The calendar's week, month and so on that has the day. A weekend is that of its week."""
    if size := _MONTHS_IN.get(unit):
        return months(day.year, day.month - (day.month - 1) % size, size)
    if unit == "day":
        return days(day)
    monday = day - timedelta(day.weekday())
    return days(monday, 7) if unit == "week" else days(monday + timedelta(_SATURDAY), 2)


def about(day: date, count: int, unit: str) -> DaySpan:
    """The time `count` units later, no more exact than the unit is."""
    then = moved(day, count, unit)
    return days(then - timedelta(3), 7) if unit == "week" else whole(unit, then)


def weekday_before(day: date, weekday: int) -> DaySpan:
    return days(day - timedelta((day.weekday() - weekday) % 7 or 7))


def share(span: DaySpan, place: int, shares: int) -> DaySpan:
    """One of a span's equal shares, counted from 1. Neighbours may have a day in common."""
    length = (span.last - span.first).days + 1
    before, after = length * (place - 1) // shares, length * (shares - place) // shares
    return DaySpan(span.first + timedelta(before), span.last - timedelta(after))


def nth(span: DaySpan, place: int | None, unit: str) -> DaySpan:
    """A span's first week, second weekend and so on. With no `place`, its last."""
    if unit == "half":
        return share(span, min(place or 2, 2), 2)
    if unit == "week":
        start = moved(span.first, place - 1, unit) if place else span.last - timedelta(6)
        return days(start, 7)
    if place:
        return whole(unit, moved(span.first, place - 1, unit))
    last = whole(unit, span.last)
    return last if last.first <= span.last else whole(unit, moved(span.last, -1, unit))
