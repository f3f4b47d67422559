"""Where the budget cuts: which entries fit into a prompt. Pinned ones always do, and come first."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from spacekit.runtime.entries.entry import EntryVersion, budget_cost

_MOST_PASSED_OVER = 100


class Choice(NamedTuple):
    entry: EntryVersion
    reason: str


def cost_of(entries: Iterable[EntryVersion]) -> int:
    return sum(map(_cost, entries))


def _cost(entry: EntryVersion) -> int:
    return budget_cost(len(entry.text) + len(entry.key or ""))


def oldest_first(entries: Iterable[EntryVersion]) -> list[EntryVersion]:
    return sorted(entries, key=lambda entry: (entry.position, entry.id))


def within_budget(
    by_priority: Iterable[EntryVersion], budget: int, pinned: Sequence[EntryVersion] = ()
) -> list[EntryVersion]:
    """The `pinned`, then others up to the first that does not fit.

    The very first entry needs room only for its text.
    """
    kept, room, pinned_ids = list(pinned), budget - cost_of(pinned), {one.id for one in pinned}
    for entry in by_priority:
        if entry.id in pinned_ids:
            continue
        cost = _cost(entry)
        if (cost if kept else len(entry.text)) > room:
            break
        kept.append(entry)
        room -= cost
    return kept


def enough_for(by_priority: Iterable[EntryVersion], room: int) -> list[EntryVersion]:
    """The first entries that could fill `room`, without the pinned and those too long for it."""
    kept, left, passed_over = list[EntryVersion](), room, 0
    for entry in by_priority:
        if _cost(entry) > room:
            passed_over += 1
        elif not entry.pinned:
            kept.append(entry)
            left -= _cost(entry)
        if left <= 0 or passed_over > _MOST_PASSED_OVER:
            break
    return kept


def in_shares(candidates: Mapping[str, Iterable[EntryVersion]], room: int) -> list[Choice]:
    """Fill `room` evenly from several lists, each by priority and under the reason to show it.

    The list that has had the least room gives its next entry that fits, so what one leaves unused
    goes to the others.
    """
    waiting = {reason: iter(entries) for reason, entries in candidates.items()}
    used, chosen = dict.fromkeys(waiting, 0), dict[str, Choice]()
    while waiting:
        reason = min(waiting, key=used.__getitem__)
        entry = next(waiting[reason], None)
        if entry is None:
            del waiting[reason]
        elif entry.id not in chosen and _cost(entry) <= room:
            chosen[entry.id] = Choice(entry, reason)
            used[reason] += _cost(entry)
            room -= _cost(entry)
    return list(chosen.values())
