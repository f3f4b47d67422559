"""Favour the entries of a period that the query names: by their own date, or one in their text."""

from collections.abc import Mapping, Sequence
from datetime import date

from spacekit.search.dates.periods import Period
from spacekit.search.keywords import rarity

DayRange = tuple[int, int]
"""The first and the last, counted from the epoch."""

EPOCH = date(1970, 1, 1)

_DAYS_AFTER = 7
"""People tell of a thing in the days that follow it. The gain fades over this many."""
_MOST_PERIODS = 100
"""The latest count. A date with no year is one period for each year of the overlay."""


def as_days(first: date, last: date) -> DayRange:
    return (first - EPOCH).days, (last - EPOCH).days


def gains(
    periods: Sequence[Period],
    share: float,
    stated: Sequence[int],
    named: Mapping[int, Sequence[DayRange]],
    matches: Sequence[float],
) -> dict[int, float]:
    """What each text gains, by its place. `stated` has its day, and `named` the dates in it.

    A text of that time counts its own match up to three times. It also gains by the date alone:
    fully if the words that name the period are the whole query, and hardly if they are a passing
    "today". `share` is their part of the query. All that shrinks as the period covers more texts.
    """
    latest = sorted(periods, key=lambda one: one.first)[-_MOST_PERIODS:]
    spans = [as_days(one.first, one.last) for one in latest]
    is_strict = any(one.is_outside_its_dates for one in latest)
    fading = 0 if is_strict else _DAYS_AFTER
    of_day = {day: _closeness(day, spans, fading) for day in set(stated)}
    close = {place: of_day[day] for place, day in enumerate(stated) if of_day[day]}
    for place, dates in named.items():
        # "The bill of 2 January" is not after 5 January, whenever that was said.
        by_its_day = 0.0 if is_strict else close.get(place, 0.0)
        close[place] = max(by_its_day, *(_share_within(one, spans) for one in dates))
    telling = rarity(len(stated), sum(close.values())) / rarity(len(stated), 0)
    return {
        at: telling * value * (share**3 + 2 * matches[at]) for at, value in close.items() if value
    }


def _closeness(day: int, spans: Sequence[DayRange], fading: int) -> float:
    late = min((max(day - last, 0) for first, last in spans if day >= first), default=None)
    return 0.0 if late is None else max(1 - late / (fading + 1), 0.0)


def _share_within(days: DayRange, spans: Sequence[DayRange]) -> float:
    first, last = days
    common = max(min(last, end) - max(first, start) + 1 for start, end in spans)
    return max(common, 0) / (last - first + 1)
