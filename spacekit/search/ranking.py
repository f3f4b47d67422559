"""From the scores of a row of texts to the best few."""

import heapq
import math
from itertools import compress, count, repeat
from operator import mul, sub

_REACH = 2
_LENT = 0.5
_FULL_CORRELATION = 0.15
_ENOUGH = 50
"""With fewer texts than this, a correlation is mostly chance."""


def best(scores: list[float], most: int, in_order: bool) -> list[tuple[float, int]]:
    """The highest totals above zero, each with its place. Of equals, the later wins.

    Entries that were written next to each other are often about the same thing. So where texts
    are `in_order`, each gains a share of the best score among its neighbours.
    """
    places = list(compress(count(), scores))  # Most texts share no word with the query.
    share = _LENT * _cohesion(scores, places) if in_order and len(scores) >= _ENOUGH else 0.0
    strong = sorted(places, key=scores.__getitem__)[::-1]
    if not share:
        return [(scores[place], place) for place in strong[:most]]
    top: list[tuple[float, int]] = []
    seen = set()
    for centre in strong:
        if len(top) == most and scores[centre] * (1 + share) <= top[0][0]:
            break  # Nothing around this one, or any weaker one, can get in.
        for place in range(max(centre - _REACH, 0), min(centre + _REACH + 1, len(scores))):
            if place not in seen:
                seen.add(place)
                around = (
                    scores[max(place - _REACH, 0) : place] + scores[place + 1 : place + _REACH + 1]
                )
                item = (scores[place] + share * max(around), place)
                heapq.heappush(top, item) if len(top) < most else heapq.heappushpop(top, item)
    return sorted(top, reverse=True)


def _cohesion(scores: list[float], places: list[int]) -> float:
    """From 0 to 1: how much neighbouring scores correlate. `places` are those that are not zero.

    It is the mean autocorrelation at each lag, with the ends joined. That is near 0 for shuffled
    texts, which then gain nothing from their neighbours.
    """
    at, size = scores.__getitem__, len(scores)
    values = list(map(at, places))
    squared_mean = (sum(values) / size) ** 2
    variance = math.hypot(*values) ** 2 / size - squared_mean
    if variance < 1e-9:
        return 0.0
    products = sum(
        sum(map(mul, values, map(at, map(sub, places, repeat(lag)))))
        for lag in range(1, _REACH + 1)
    )
    correlation = (products / _REACH / size - squared_mean) / variance
    return min(max(correlation / _FULL_CORRELATION, 0.0), 1.0)
