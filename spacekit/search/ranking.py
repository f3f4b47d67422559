"""Order texts by their own scores and those of their neighbours.

Entries that were written near each other are often about the same thing. So each gains from the
strong matches around it, and then a share of the best score right next to it.
"""

import heapq
from collections.abc import Iterator
from itertools import compress

_NEAR, _FAR = 2, 8
"""How many texts on each side are next to a text, and how many are around it."""
_NEAR_SHARE = 0.5
_STRONG_MATCHES = 50
_FULL_CORRELATION = 0.15
_FEWEST_TEXTS = 50
"""With fewer texts than this, a correlation is mostly chance."""


class Ranking:
    """Most of the work is on the strong matches, so the cost hardly grows with the other texts."""

    def __init__(self, scores: list[float]) -> None:
        self._scores = scores
        values = list(filter(None, scores))  # Most texts share no word with the query.
        self._mean = sum(values) / len(scores)
        many = len(values) > _STRONG_MATCHES
        self._usual = heapq.nlargest(_STRONG_MATCHES, values)[-1] if many else 0.0
        """The strong matches are those that stand out from this score."""
        last = -1  # `index` passes over the weak scores in C, and each search resumes the last.
        self._strong = [last := scores.index(one, last + 1) for one in values if one >= self._usual]

    def cohesion(self) -> float:
        """From 0 to 1: how far the neighbours of strong matches are above the mean too.

        It estimates the autocorrelation of the scores. That is near 0 for shuffled texts, which
        then gain nothing from their neighbours.
        """
        scores, mean = self._scores, self._mean
        together = alone = 0.0
        for centre in self._strong[-2 * _STRONG_MATCHES :] if len(scores) >= _FEWEST_TEXTS else ():
            near = _next_to(scores, centre)
            together += (scores[centre] - mean) * (sum(near) / len(near) - mean)
            alone += (scores[centre] - mean) ** 2
        return min(max(together / alone / _FULL_CORRELATION, 0.0), 1.0) if alone > 1e-9 else 0.0

    def best_first(self, cohesion: float) -> Iterator[tuple[float, int]]:
        """Each total above zero with its place, the highest first. Of equals, the later is first.

        Only about as many totals are worked out as are asked for.
        """
        if not cohesion:
            scores = self._scores
            yield from ((scores[at], at) for at in self._descending(scores, set(self._strong)))
            return
        scores, raised = self._with_surroundings(cohesion)
        share, seen = _NEAR_SHARE * cohesion, set[int]()
        waiting: list[tuple[float, int]] = []
        for centre in self._descending(scores, raised):
            unseen_at_most = scores[centre] + share * scores[centre]
            while waiting and -waiting[0][0] >= unseen_at_most:
                total, place = heapq.heappop(waiting)
                yield -total, -place
            for place in _within(_NEAR, centre, len(scores)):
                if place not in seen:
                    seen.add(place)
                    total = scores[place] + share * max(_next_to(scores, place))
                    heapq.heappush(waiting, (-total, -place))
        yield from ((-total, -place) for total, place in sorted(waiting))

    def _with_surroundings(self, cohesion: float) -> tuple[list[float], set[int]]:
        """Add to each score the mean of those around it, as far as they stand out.

        Also returns the places of the strong matches and of all that gained.
        """
        scores, raised = self._scores.copy(), set(self._strong)
        for centre in self._strong:
            if gain := cohesion * (self._scores[centre] - self._usual) / (2 * _FAR):
                raised.update(around := _within(_FAR, centre, len(scores)))
                for place in around:
                    if place != centre:
                        scores[place] += gain
        return scores, raised

    def _descending(self, scores: list[float], likely: set[int]) -> Iterator[int]:
        """The places that score. Only `likely` ones reach the usual score, and few others count."""
        first = sorted(place for place in likely if scores[place] >= self._usual)
        yield from sorted(first, key=scores.__getitem__)[::-1]
        rest = (at for at in compress(range(len(scores)), scores) if scores[at] < self._usual)
        yield from sorted(rest, key=scores.__getitem__)[::-1]


def _next_to(scores: list[float], place: int) -> list[float]:
    return scores[max(place - _NEAR, 0) : place] + scores[place + 1 : place + _NEAR + 1]


def _within(reach: int, centre: int, size: int) -> range:
    return range(max(centre - reach, 0), min(centre + reach + 1, size))
