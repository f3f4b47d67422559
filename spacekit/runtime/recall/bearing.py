"""Which texts bear on a query at all. Some text always scores best, if only by chance."""

import math
from collections.abc import Mapping, Sequence, Set
from typing import Any, NamedTuple

from spacekit.runtime.instance import Instance
from spacekit.runtime.recall.match import Target
from spacekit.search.embedder import unrelated_cosine

_CHANCE_MATCH, _CHANCE_PER_TENFOLD = 0.2, 0.05
"""About what the best of some unrelated texts scores: of one, and more for each tenfold."""
_TELLING_DATE = 0.05
"""A date that is only a passing word of a long query gains less."""


class Evidence(NamedTuple):
    """What a search has worked out for the slots of one seed or overlay."""

    slots: Sequence[int]
    own: Sequence[float]
    """The match of each of `slots`, without its neighbours."""
    by_time: Mapping[int, float]
    """What some gain by a date, by their place among `slots`."""
    signals: Mapping[str, Any]
    """The parts of the match, each by slot."""
    identified: Set[int]
    """The slots that have one of the query's identifiers."""


class Floor(NamedTuple):
    least: float = 0.0
    """The least total that counts."""
    singled_out: Set[int] = frozenset()
    """The slots that count whatever they score."""


def floor_for(instance: Instance, target: Target, texts: int, evidence: Evidence) -> Floor | None:
    """None if nothing here bears on the query. `texts` is how many are searched in all."""
    slots, own, by_time, signals, identified = evidence
    has_a_word = target.mode == "keyword" and any(map(signals["keyword"].__getitem__, slots))
    if target.best_effort or has_a_word:
        return Floor()
    singled_out = {slots[at] for at, gain in by_time.items() if gain >= _TELLING_DATE}
    singled_out.update(filter(identified.__contains__, slots) if identified else ())
    least = _CHANCE_MATCH + _CHANCE_PER_TENFOLD * math.log10(texts)
    if target.mode == "semantic":
        least += unrelated_cosine(instance.embedder) * (1 - least)
    elif target.mode == "hybrid":
        least /= 2
    above = (at for at, score in enumerate(own) if score >= least)
    if singled_out or any(
        own[at] - _by_chance(target, signals, slots[at]) >= least for at in above
    ):
        return Floor(least, singled_out)
    return None


def _by_chance(target: Target, signals: Mapping[str, Any], slot: int) -> float:
    """In `hybrid`, a small share of the words counts as its square, and `distinct` not at all."""
    if target.mode != "hybrid":
        return 0.0
    keyword = signals["keyword"][slot]
    distinct = signals["distinct"][slot] if "distinct" in signals else 0.0
    return float(max(keyword - keyword**2, 0) + distinct) / 2
