"""Pick the best few texts by their own scores and those of their neighbours."""

import heapq
import math

_REACH = 2  # How many texts on each side are neighbours.
_NEIGHBOUR_SHARE = 0.5
_FULL_CORRELATION = 0.15
_FEWEST_TEXTS = 50
"""With fewer texts than this, a correlation is mostly chance."""


def best(scores: list[float], most: int, in_order: bool) -> list[tuple[float, int]]:
    """The highest totals above zero, each with its place. Of equals, the later wins.

    Entries that were written next to each other are often about the same thing. So where texts
    are `in_order`, each gains a share of the best score among its neighbours.
    """
    values = list(filter(None, scores))  # Most texts share no word with the query.
    if not values:
        return []
    share = 0.0
    if in_order and len(scores) >= _FEWEST_TEXTS:
        share = _NEIGHBOUR_SHARE * _correlation(scores, values)
    least = heapq.nlargest(most, values)[-1] / (1 + share) if len(values) > most else 0.0
    last = -1  # `index` passes over the weak scores in C, and each search resumes the one before.
    places = [last := scores.index(value, last + 1) for value in values if value >= least]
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


def _correlation(scores: list[float], values: list[float]) -> float:
    """From 0 to 1: how much neighbouring scores correlate. `values` are those that are not zero.

    It is the mean autocorrelation at each lag, with the ends joined. That is near 0 for shuffled
    texts, which then gain nothing from their neighbours.
    """
    size, row = len(scores), tuple(scores)
    variance = math.hypot(*values) ** 2 / size - (sum(values) / size) ** 2
    if variance < 1e-9:
        return 0.0
    # The mean squared difference is 2 * variance * (1 - correlation), and `dist` sums it in C.
    squares = sum(math.dist(row, row[lag:] + row[:lag]) ** 2 for lag in range(1, _REACH + 1))
    correlation = 1 - squares / _REACH / size / (2 * variance)
    return min(max(correlation / _FULL_CORRELATION, 0.0), 1.0)
