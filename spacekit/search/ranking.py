"""Order texts by their own scores and those of their neighbours.

Entries that were written near each other are often about the same thing. So each gains from the
strong matches around it, and then a share of the best score right next to it.
"""

import heapq
import math
from collections.abc import Iterator, Sequence
from itertools import compress

_NEAR, _FAR = 2, 8
"""How many texts on each side are next to a text, and how many are around it."""
_NEAR_SHARE = 0.5
_STRONG_MATCHES = 100
_FULL_CORRELATION = 0.15
_FEWEST_TEXTS = 50
"""With fewer texts than this, a correlation is mostly chance."""


def cohesion(scores: Sequence[float]) -> float:
    """From 0 to 1: how much neighbouring scores correlate.

    It is the mean autocorrelation at each lag, with the ends joined. That is near 0 for shuffled
    texts, which then gain nothing from their neighbours.
    """
    if (size := len(scores)) < _FEWEST_TEXTS:
        return 0.0
    row = tuple(scores)
    variance = math.hypot(*row) ** 2 / size - (sum(row) / size) ** 2
    if variance < 1e-9:
        return 0.0
    # The mean squared difference is 2 * variance * (1 - correlation), and `dist` sums it in C.
    squares = sum(math.dist(row, row[lag:] + row[:lag]) ** 2 for lag in range(1, _NEAR + 1))
    correlation = 1 - squares / _NEAR / size / (2 * variance)
    return min(max(correlation / _FULL_CORRELATION, 0.0), 1.0)


def best_first(scores: list[float], cohesion: float) -> Iterator[tuple[float, int]]:
    """Each total above zero with its place, the highest first. Of equals, the later comes first.

    Only as many totals are worked out as are asked for.
    """
    if not cohesion:
        yield from ((scores[place], place) for place in _descending(scores))
        return
    scores, share = _with_surroundings(scores, cohesion), _NEAR_SHARE * cohesion
    waiting: list[tuple[float, int]] = []
    seen = set[int]()
    for centre in _descending(scores):
        unseen_at_most = scores[centre] + share * scores[centre]
        while waiting and -waiting[0][0] >= unseen_at_most:
            total, place = heapq.heappop(waiting)
            yield -total, -place
        for place in _within(_NEAR, centre, len(scores)):
            if place not in seen:
                seen.add(place)
                near = scores[max(place - _NEAR, 0) : place] + scores[place + 1 : place + _NEAR + 1]
                heapq.heappush(waiting, (-(scores[place] + share * max(near)), -place))
    yield from ((-total, -place) for total, place in sorted(waiting))


def _with_surroundings(scores: list[float], cohesion: float) -> list[float]:
    """Add to each score the mean of those around it, as far as they stand out from the rest."""
    strong = heapq.nlargest(_STRONG_MATCHES, _matching(scores), key=scores.__getitem__)
    usual = scores[strong[-1]] if len(strong) == _STRONG_MATCHES else 0.0
    raised = scores.copy()
    for centre in strong:
        gain = cohesion * (scores[centre] - usual) / (2 * _FAR)
        for place in _within(_FAR, centre, len(scores)):
            if place != centre:
                raised[place] += gain
    return raised


def _matching(scores: list[float]) -> Iterator[int]:
    return compress(range(len(scores)), scores)  # Most texts share no word with the query.


def _descending(scores: list[float]) -> list[int]:
    return sorted(_matching(scores), key=scores.__getitem__)[::-1]


def _within(reach: int, centre: int, size: int) -> range:
    return range(max(centre - reach, 0), min(centre + reach + 1, size))
