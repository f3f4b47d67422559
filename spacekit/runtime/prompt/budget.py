"""Where the budget cuts: which entries fit into a prompt. Pinned ones always do, and come first."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from spacekit.runtime.entries.entry import EntryVersion, budget_cost

_MOST_PASSED_OVER = 100
MATCH_SHARES = 3
"""Entries that are shown for any other reason get one share of the room."""


class Choice(NamedTuple):
    entry: EntryVersion
    reason: str


def reasons_if_corrected(chosen: Sequence[Choice]) -> dict[str, str] | None:
    """Why each entry was chosen. A trace needs that only if one was chosen as a correction."""
    reasons = {entry.id: reason for entry, reason in chosen}
    return reasons if "correction" in reasons.values() else None


def cost_of(entries: Iterable[EntryVersion]) -> int:
    return sum(map(_cost, entries))


def _cost(entry: EntryVersion) -> int:
    return budget_cost(len(entry.text) + len(entry.subject or ""))


def oldest_first(entries: Iterable[EntryVersion]) -> list[EntryVersion]:
    return sorted(entries, key=lambda entry: entry.age)


def entries_of(chosen: Iterable[Choice]) -> tuple[EntryVersion, ...]:
    """In the order in which a prompt shows them."""
    return tuple(oldest_first(choice.entry for choice in chosen))


def within_budget(
    by_priority: Iterable[EntryVersion], budget: int, pinned: Sequence[EntryVersion] = ()
) -> list[EntryVersion]:
    """The `pinned`, then others up to the first that does not fit.

    The very first entry needs room only for its text.
    """
    kept, budget_left, pinned_ids = (
        list(pinned),
        budget - cost_of(pinned),
        {one.id for one in pinned},
    )
    for entry in by_priority:
        if entry.id in pinned_ids:
            continue
        cost = _cost(entry)
        if (cost if kept else len(entry.text)) > budget_left:
            break
        kept.append(entry)
        budget_left -= cost
    return kept


def enough_for(
    by_priority: Iterable[EntryVersion],
    budget_left: int,
    share: int = 0,
    free: Collection[str] = (),
) -> list[EntryVersion]:
    """The first entries that could fill `budget_left`, or only a `share` of it.

    The pinned and those too long for the room are left out. Those whose ids are `free` take none.
    """
    kept, left, passed_over = list[EntryVersion](), share or budget_left, 0
    for entry in by_priority:
        if (cost := 0 if entry.id in free else _cost(entry)) > budget_left:
            passed_over += 1
        elif not entry.pinned:
            kept.append(entry)
            left -= cost
        if left <= 0 or passed_over > _MOST_PASSED_OVER:
            break
    return kept


def in_shares(
    candidates: Mapping[str, Iterable[EntryVersion]],
    budget_left: int,
    corrections: Mapping[str, Sequence[EntryVersion]],
    shown: Iterable[EntryVersion] = (),
) -> list[Choice]:
    """Fill `budget_left` from several lists, each by priority and under the reason to show it.

    The list that is furthest below its share gives its next entry, so what one leaves unused goes
    to the others. An entry comes after its corrections, or not at all. What is `shown` anyway
    takes no room.
    """
    waiting = {reason: iter(entries) for reason, entries in candidates.items()}
    used, taken, chosen = dict.fromkeys(waiting, 0.0), {one.id for one in shown}, list[Choice]()
    while waiting:
        reason = min(waiting, key=used.__getitem__)
        if (entry := next(waiting[reason], None)) is None:
            del waiting[reason]
            continue
        later = reversed(corrections.get(entry.id, ()))
        group = [*(Choice(one, "correction") for one in later), Choice(entry, reason)]
        group = [one for one in group if one.entry.id not in taken]
        if (cost := cost_of(one.entry for one in group)) <= budget_left:
            chosen += group
            taken.update(one.entry.id for one in group)
            used[reason] += cost / (MATCH_SHARES if reason == "match" else 1)
            budget_left -= cost
        elif reason == "newest":  # If one were skipped, an older fact could lack its update.
            del waiting[reason]
    return chosen
