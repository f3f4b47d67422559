"""An entry's likely corrections: the later entries that are closest to it.

Nothing here knows whether one fact makes another untrue. The reader can tell, if it has both.
"""

from collections.abc import Collection, Mapping, Sequence
from datetime import date
from itertools import chain, islice

from spacekit.core.times import to_datetime
from spacekit.runtime.entries.duplicates import wording
from spacekit.runtime.entries.entry import EntryVersion
from spacekit.runtime.instance import Instance
from spacekit.runtime.recall.match import Match, SearchTarget
from spacekit.runtime.recall.nearest import Near, Neighbours, entries_at, ordinary_closeness
from spacekit.runtime.recall.scoring import SearchedPart
from spacekit.runtime.recall.searching import with_snapshots
from spacekit.search.dates.periods import periods_in
from spacekit.search.keywords import WeightedTexts

Corrections = Mapping[str, Sequence[EntryVersion]]
"""By the id of the entry that they may correct."""

_LEAST_CLOSENESS = 0.25
_STANDING_OUT = 1.4
"""Times the ordinary closeness. Among many notes on one subject, a later one is only the next."""
_ANOTHER_VERSION = 0.8
_MOST_OF_ONE = 2
_MOST_STEPS = 3
"""A correction may have a correction in turn."""
_MOST_IN_ALL = 6


def corrections(
    instance: Instance,
    target: SearchTarget,
    entries: Sequence[EntryVersion],
    foremost: Collection[str] = (),
) -> Corrections:
    """The corrections of each entry. As a rule, one must be closer to it than is ordinary.

    That is not asked for the entries whose ids are `foremost`, since an answer rests on them. They
    and the first entry also get their latest version, if their fact has had many.
    """

    def find(parts: list[SearchedPart]) -> Corrections:
        neighbours, direct = Neighbours(instance, parts), dict[str, list[EntryVersion]]()
        asked = {entry.id: entry for entry in entries}
        leading = {entries[0].id, *foremost}
        for _ in range(_MOST_STEPS):
            nearest = neighbours.of_entries(list(asked.values()))
            later = {id: _later(e, nearest.get(id, ()), id in foremost) for id, e in asked.items()}
            for id in leading & nearest.keys():
                later[id] = _latest_first(neighbours, asked[id], nearest[id], later[id])
            texts = entries_at(chain.from_iterable(later.values()))
            for id, entry in asked.items():
                found = filter(None, map(texts.get, later[id]))
                others = (one for one in found if wording(one.text) != wording(entry.text))
                direct[id] = list(islice(others, _MOST_OF_ONE))
            if not (asked := {e.id: e for id in asked for e in direct[id] if e.id not in direct}):
                break
        return {entry.id: _followed(entry, direct) for entry in entries if direct[entry.id]}

    return with_snapshots(instance, [target._replace(with_seed=False)], find) if entries else {}


def _later(entry: EntryVersion, nearest: Sequence[Near], is_foremost: bool) -> list[Near]:
    least = max(_LEAST_CLOSENESS, 0 if is_foremost else _STANDING_OUT * ordinary_closeness(nearest))
    return [one for one in nearest if one.closeness >= least and one.age > entry.age]


def _latest_first(
    neighbours: Neighbours, entry: EntryVersion, nearest: Sequence[Near], later: list[Near]
) -> list[Near]:
    """Versions of one fact, such as a weight, are all alike, so that none of them stands out."""
    if ordinary_closeness(nearest) >= _ANOTHER_VERSION:
        nearest = neighbours.many_in_meaning(entry) or nearest
    versions = (one for one in nearest if one.closeness >= _ANOTHER_VERSION)
    latest = max(versions, key=lambda one: one.age, default=None)
    if latest is None or latest.age <= entry.age:
        return later
    return [latest, *(one for one in later if one.age != latest.age)]


def _followed(entry: EntryVersion, direct: Corrections) -> list[EntryVersion]:
    found = list(direct[entry.id])
    for one in found:  # The list grows on the way.
        found += [later for later in direct.get(one.id, ()) if later not in found]
    return found[:_MOST_IN_ALL]


def with_corrections(
    instance: Instance,
    targets: Sequence[SearchTarget],
    texts: WeightedTexts,
    found: Sequence[Match],
) -> list[list[Match]]:
    """Each match, followed by its corrections. One that was not found itself takes its score."""
    of_entry: dict[str, Sequence[EntryVersion]] = {}
    for target in targets:
        items = (match.item for match in found if match.memory is target.binding.memory)
        entries = [item for item in items if isinstance(item, EntryVersion)]
        of_entry |= corrections(instance, target, entries)
    by_id = {match.id: match for match in found}

    def correction(match: Match, entry: EntryVersion) -> Match:
        own = by_id.get(entry.id) or Match(match.memory, entry, match.score)
        return own._replace(parts={**own.parts, "may_correct": match.id})

    groups = []
    for match in found:
        last_day = _end_of_period_asked(instance, texts, match)
        later = (e for e in of_entry.get(match.id, ()) if to_datetime(e.stated).date() <= last_day)
        groups.append([match, *(correction(match, entry) for entry in later)])
    return groups


def _end_of_period_asked(instance: Instance, texts: WeightedTexts, match: Match) -> date:
    """A query about the period in which an entry was stated needs no correction from after it."""
    if not (isinstance(match.item, EntryVersion) and match.parts.get("time")):
        return date.max
    today, stated = to_datetime(instance.now()).date(), to_datetime(match.item.stated).date()
    periods = (one for text, _ in texts for one in periods_in(text, today, [stated.year]))
    return max((one.last for one in periods if one.first <= stated <= one.last), default=date.max)


def page_of(groups: Sequence[list[Match]], limit: int, offset: int = 0) -> list[Match]:
    """One page of what `with_corrections` gave, best first, with each match once.

    A match is on a page only if its corrections are on that or an earlier one. Only the very best
    is there in any case.
    """
    paged: dict[str, Match] = {}
    for whole in groups:
        group = [one for one in whole if one.id not in paged]
        start, end = len(paged), len(paged) + len(group)
        is_cut = start > 0 and any(start < edge < end for edge in (offset, offset + limit))
        paged |= {one.id: one for one in (group[::-1] if is_cut else group)}
    places = {one.id: (at, 1) for at, group in reversed([*enumerate(groups)]) for one in group}
    places |= {group[0].id: (at, 0) for at, group in enumerate(groups) if group}
    return sorted(list(paged.values())[offset : offset + limit], key=lambda one: places[one.id])
