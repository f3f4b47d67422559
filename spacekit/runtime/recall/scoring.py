"""Score the texts of one seed or overlay for a query. `docs/search.md` explains each part."""

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from spacekit.runtime.instance import Instance
from spacekit.runtime.recall.match import Target
from spacekit.runtime.recall.snapshot import OverlaySnapshot, SeedSnapshot
from spacekit.runtime.times import to_datetime
from spacekit.search import ranking, timeliness
from spacekit.search.keywords import Query, WeightedTexts
from spacekit.search.periods import periods_in

if TYPE_CHECKING:
    from spacekit.search.vectors import Matrix

_LABEL_SHARE = 0.5
"""What a file says about itself counts for less than what a passage says."""


class Part(NamedTuple):
    """A target's seed, or one of its overlays."""

    target: Target
    snapshot: SeedSnapshot | OverlaySnapshot


class Question(NamedTuple):
    """A query in each form that scoring needs."""

    texts: WeightedTexts
    keywords: Query
    vector: "Matrix | None"


class Scored(NamedTuple):
    place: int
    score: float
    parts: dict[str, float]
    follows: int | None
    """The place of the entry before, where the overlay reads like a conversation."""


def best_first(instance: Instance, part: Part, question: Question) -> Iterator[Scored]:
    """All that reaches the target's threshold, with one of each set of copies."""
    target, snapshot = part
    if not (places := snapshot.places_of(target.only)):
        return
    signals = _signals(instance, part, question, places)
    own, cohesion, gains = _match(instance, signals), 0.0, {}
    if isinstance(snapshot, SeedSnapshot):
        if "keyword" in signals:
            gains["labels"] = _label_gains(snapshot, question.keywords, signals["keyword"])
    else:
        if target.mode != "semantic" and target.binding.memory.kind == "notes":
            cohesion = ranking.cohesion(own)
        if not target.literal:
            match = signals.get("keyword", own)
            gains["time"] = _time_gains(instance, snapshot, question, places, match)
    own, added = _with_gains(own, gains, target)
    wordings = set[int]()
    for total, at in ranking.best_first(own, cohesion):
        score = round(total if target.mode == "semantic" else math.tanh(total), 6)
        if score < target.threshold:
            return
        if isinstance(snapshot, OverlaySnapshot) and not target.literal:
            if (wording := snapshot.wording(places[at])) and wording in wordings:
                continue
            wordings.add(wording)
        parts = {name: values[at] for name, values in signals.items()}
        parts |= {name: values.get(at, 0.0) for name, values in added.items()}
        parts["neighbours"] = total - own[at]
        rounded = {name: round(value, 4) for name, value in parts.items()}
        yield Scored(places[at], score, rounded, places[at - 1] if cohesion and at else None)


def _signals(
    instance: Instance, part: Part, question: Question, places: Sequence[int]
) -> dict[str, list[float]]:
    """For each of `places`, its match by keyword, by meaning, or both."""
    signals = {}
    if part.target.mode != "semantic":
        signals["keyword"] = question.keywords.scores(part.snapshot)
    if part.target.mode != "keyword" and question.vector is not None:
        from spacekit.runtime.recall.embeddings import cosines

        signals["semantic"] = cosines(instance, part.snapshot, question.vector)
    if len(places) == len(part.snapshot.slots):
        return signals
    return {name: [values[place] for place in places] for name, values in signals.items()}


def _match(instance: Instance, signals: dict[str, list[float]]) -> list[float]:
    """The one signal, or the mean of both once the model's cosines are spread from 0 to 1."""
    if len(signals) == 1:
        return next(iter(signals.values()))
    low = getattr(instance.embedder, "unrelated_cosine", 0.0)
    return [
        (keyword + (cosine - low) / (1 - low) if cosine > low else keyword) / 2
        for keyword, cosine in zip(signals["keyword"], signals["semantic"], strict=True)
    ]


def _label_gains(seed: SeedSnapshot, query: Query, keyword: list[float]) -> dict[int, float]:
    """For the passages that match by themselves or, if none does, for the first."""
    if not (gain := _LABEL_SHARE * query.scores(seed.label_index)[0]):
        return {}
    return dict.fromkeys([at for at, score in enumerate(keyword) if score] or [0], gain)


def _time_gains(
    instance: Instance,
    overlay: OverlaySnapshot,
    question: Question,
    places: Sequence[int],
    match: list[float],
) -> dict[int, float]:
    first, last = (to_datetime(time).year for time in overlay.stated_span)
    today, years = to_datetime(instance.now()).date(), range(first, last + 1)
    named = [period for text, _ in question.texts for period in periods_in(text, today, years)]
    if not named:
        return {}
    share = question.keywords.share_of(" ".join({period.words: 0 for period in named}))
    return timeliness.gains(named, share, list(map(overlay.days.__getitem__, places)), match)


def _with_gains(
    own: list[float], gains: dict[str, dict[int, float]], target: Target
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
