"""Where the budget cuts: which entries fit into a prompt."""

from collections.abc import Iterable

from spacekit.runtime.entries.entry import EntryVersion, budget_cost


def within_budget(by_priority: Iterable[EntryVersion], budget: int) -> list[EntryVersion]:
    """Entries, up to the first that does not fit. The very first needs room only for its text."""
    kept: list[EntryVersion] = []
    for entry in by_priority:
        cost = budget_cost(len(entry.text) + len(entry.key or ""))
        if (cost if kept else len(entry.text)) > budget:
            break
        kept.append(entry)
        budget -= cost
    return kept
