"""Score the texts of one seed or overlay for a query. docs/reference/search.md has each part."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from spacekit.core.times import DAY, to_datetime
from spacekit.runtime.instance import Instance
from spacekit.runtime.recall.indexes import OverlaySnapshot, SeedSnapshot
from spacekit.runtime.recall.match import SearchTarget
from spacekit.search.dates import timeliness
from spacekit.search.dates.periods import Period, periods_in
from spacekit.search.embedder import unrelated_cosine
from spacekit.search.keywords import Query, WeightedTexts
from spacekit.search.ranking import Ranking

if TYPE_CHECKING:
    from spacekit.search.vectors import Matrix

_CHANCE_MATCH, _CHANCE_PER_TENFOLD = 0.2, 0.05
"""About what the best of some unrelated texts scores: of one, and more for each tenfold."""
_TELLING_DATE = 0.05
"""A date that is only a passing word of a long query gains less."""
_LABEL_SHARE = 0.5
"""What a file says about itself counts for less than what a passage says."""
_DISTINCT_SHARE, _FEWEST_FOR_A_CROWD = 0.5, 50
"""An entry that is like most others is fairly close to any query, so its cosine says less."""


class SearchedPart(NamedTuple):
    """A target's seed, or one of its overlays."""

    target: SearchTarget
    snapshot: SeedSnapshot | OverlaySnapshot


class PreparedQuery(NamedTuple):
    """A query in each form that scoring needs."""

    texts: WeightedTexts
    keywords: Query
    vector: "Matrix | None"


class Scored(NamedTuple):
    slot: int
    score: float
    parts: dict[str, float]
    follows: int | None
    """The slot of the entry before, where the overlay reads like a conversation."""


def best_first(instance: Instance, part: SearchedPart, question: PreparedQuery) -> Iterator[Scored]:
    """All that reaches the target's threshold, with one of each set of copies."""
    target, snapshot = part
    if not (slots := snapshot.slots_of(target.only)):
        return
    signals, match = _signals(instance, part, question)
    own = [match[slot] for slot in slots]  # From here on, `at` is a place among `slots`.
    ranking, cohesion = Ranking(own), 0.0
    overlay = snapshot if isinstance(snapshot, OverlaySnapshot) else None
    if overlay and target.mode != "semantic" and target.binding.memory.kind == "notes":
        cohesion = ranking.cohesion()
    gains = _gains(instance, part, question, slots, signals.get("keyword", match))
    own, added = _with_gains(own, gains, target)
    least, singled_out = 0.0, set[int]()
    has_a_word = target.mode == "keyword" and any(map(signals["keyword"].__getitem__, slots))
    if not (target.best_effort or has_a_word):  # Some text always scores best, if only by chance.
        least = _chance_score(instance, target, question.keywords.texts)
        singled_out = _singled_out(part, question, slots, gains.get("time", {}))
        above = (at for at, score in enumerate(own) if score >= least)
        beat_chance = (own[at] - _by_chance(target, signals, slots[at]) >= least for at in above)
        if not (singled_out or any(beat_chance)):
            return
    wordings, waiting = set[int](), len(singled_out)
    for total, at in (Ranking(own) if added else ranking).best_first(cohesion):
        slot, score = slots[at], round(total if target.mode == "semantic" else math.tanh(total), 6)
        if score < target.threshold or (total < least and not waiting):
            return
        waiting -= slot in singled_out
        if total < least and slot not in singled_out:
            continue
        if overlay and not target.literal and (wording := overlay.facts.wordings[slot]):
            if wording in wordings:
                continue
            wordings.add(wording)
        parts = {name: float(values[slot]) for name, values in signals.items()}
        parts |= {name: values.get(at, 0.0) for name, values in added.items()}
        parts["neighbours"] = total - own[at]
        rounded = {name: round(value, 4) for name, value in parts.items()}
        yield Scored(slot, score, rounded, slots[at - 1] if cohesion and at else None)


def _chance_score(instance: Instance, target: SearchTarget, texts: int) -> float:
    """About what the best of so many unrelated texts scores. Nothing below that counts."""
    score = _CHANCE_MATCH + _CHANCE_PER_TENFOLD * math.log10(texts)
    if target.mode == "semantic":
        return score + unrelated_cosine(instance.embedder) * (1 - score)
    return score / 2 if target.mode == "hybrid" else score


def _singled_out(
    part: SearchedPart, question: PreparedQuery, slots: Sequence[int], by_time: Mapping[int, float]
) -> set[int]:
    """The slots that count whatever they score: they have the query's date or its identifier."""
    found = {slots[at] for at, gain in by_time.items() if gain >= _TELLING_DATE}
    if part.target.mode == "hybrid" and (identified := question.keywords.identified(part.snapshot)):
        found.update(filter(identified.__contains__, slots))
    return found


def _by_chance(target: SearchTarget, signals: Mapping[str, Any], slot: int) -> float:
    """In `hybrid`, a small share of the words counts as its square, and `distinct` not at all."""
    if target.mode != "hybrid":
        return 0.0
    keyword = signals["keyword"][slot]
    distinct = signals["distinct"][slot] if "distinct" in signals else 0.0
    return float(max(keyword - keyword**2, 0) + distinct) / 2


def _signals(
    instance: Instance, part: SearchedPart, question: PreparedQuery
) -> tuple[dict[str, Any], list[float]]:
    """For each slot: its match by keyword, by meaning or both, and what they make together."""
    keyword = [] if part.target.mode == "semantic" else question.keywords.scores(part.snapshot)
    if part.target.mode == "keyword" or question.vector is None:
        return {"keyword": keyword}, keyword
    from spacekit.runtime.recall.embeddings import cosines, distinctness
    from spacekit.search.vectors import hybrid

    semantic = cosines(instance, part.snapshot, question.vector)
    if part.target.mode == "semantic":
        return {"semantic": semantic}, semantic.tolist()
    unrelated = unrelated_cosine(instance.embedder)
    signals = {"keyword": keyword, "semantic": semantic}
    match = hybrid(keyword, semantic, unrelated)
    if isinstance(part.snapshot, OverlaySnapshot) and part.snapshot.count >= _FEWEST_FOR_A_CROWD:
        gain = _DISTINCT_SHARE * distinctness(instance, part.snapshot, len(question.vector))
        signals["distinct"] = gain = gain / (1 - unrelated)
        match = (match + gain / 2).clip(min=0)
    return signals, match.tolist()


def _gains(
    instance: Instance,
    part: SearchedPart,
    question: PreparedQuery,
    slots: Sequence[int],
    match: list[float],
) -> dict[str, dict[int, float]]:
    """What a seed's passages gain from its labels, or entries from the time they were stated."""
    (target, snapshot), keywords = part, question.keywords
    if isinstance(snapshot, SeedSnapshot):
        gain = _LABEL_SHARE * keywords.scores(snapshot.label_index)[0]
        if not gain or target.mode == "semantic":
            return {}
        matching = [at for at, slot in enumerate(slots) if match[slot]]
        return {"labels": dict.fromkeys(matching or [0], gain)}
    if target.literal or not (periods := _periods(instance, question.texts, snapshot)):
        return {}
    share = keywords.share_of(" ".join(dict.fromkeys(period.words for period in periods)))
    days = [snapshot.facts.stated[slot] // DAY for slot in slots]
    dates, matches = snapshot.facts.dates, [match[slot] for slot in slots]
    named = {at: dates[slot] for at, slot in enumerate(slots) if slot in dates}
    return {"time": timeliness.gains(periods, share, days, named, matches)}


def _periods(instance: Instance, texts: WeightedTexts, overlay: OverlaySnapshot) -> list[Period]:
    today = to_datetime(instance.now()).date()
    return [period for text, _ in texts for period in periods_in(text, today, overlay.years)]


def _with_gains(
    own: list[float], gains: dict[str, dict[int, float]], target: SearchTarget
) -> tuple[list[float], dict[str, dict[int, float]]]:
    """Also returns what each gain has added. Gains are on the scale of a match by keyword."""
    added: dict[str, dict[int, float]] = {name: {} for name, some in gains.items() if some}
    own = own.copy() if added else own
    for name, amounts in added.items():
        for at, gain in gains[name].items():
            if target.mode == "semantic":  # The score must stay below 1.
                amounts[at] = (1 - own[at]) * math.tanh(gain)
            else:
                amounts[at] = gain / 2 if target.mode == "hybrid" else gain
            own[at] += amounts[at]
    return own, added
