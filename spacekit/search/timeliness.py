"""Favour the texts that were stated in a period which the query names, or just after it."""

from collections.abc import Sequence
from datetime import date

from spacekit.search.keywords import rarity
from spacekit.search.periods import Period

_DAYS_AFTER = 7
"""People tell of a thing in the days that follow it. The gain fades over this many."""
_MOST_PERIODS = 100
"""The latest count. A date with no year is one period for each year of the overlay."""
_EPOCH = date(1970, 1, 1)


def gains(
    periods: Sequence[Period], share: float, days: Sequence[int], matches: Sequence[float]
) -> dict[int, float]:
    """What each text gains, by its place. `days` count from the epoch.

    A text of that time counts its own match up to three times. It also gains by the date alone:
    fully if the words that name the period are the whole query, and hardly if they are a passing
    "today". `share` is their part of the query. All that shrinks as the period covers more texts.
    """
    spans = sorted(((one.first - _EPOCH).days, (one.last - _EPOCH).days) for one in periods)
    of_day = {day: _closeness(day, spans[-_MOST_PERIODS:]) for day in set(days)}
    close = {place: of_day[day] for place, day in enumerate(days) if of_day[day]}
    telling = rarity(len(days), sum(close.values())) / rarity(len(days), 0)
    return {at: telling * value * (share**3 + 2 * matches[at]) for at, value in close.items()}


def _closeness(day: int, spans: Sequence[tuple[int, int]]) -> float:
    late = min((max(day - last, 0) for first, last in spans if day >= first), default=None)
    return 0.0 if late is None else max(1 - late / (_DAYS_AFTER + 1), 0.0)
