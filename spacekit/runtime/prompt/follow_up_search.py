"""Search one memory for what bears on a user's prompt, and its session has not been shown."""

from spacekit.runtime.entries.entry import EntryVersion
from spacekit.runtime.prompt.already_shown import Key, Shown
from spacekit.runtime.prompt.budget import Choice, oldest_first, reasons_if_corrected
from spacekit.runtime.prompt.memory_search import MemorySearch, weighted_inputs
from spacekit.runtime.prompt.parts import ShownMemory, read_event
from spacekit.runtime.prompt.relevant import block_of, fitted
from spacekit.runtime.prompt.rendering import Section
from spacekit.runtime.recall.corrections import page_of, with_corrections
from spacekit.runtime.recall.match import Match
from spacekit.runtime.recall.searching import search
from spacekit.runtime.request import Request
from spacekit.search.keywords import WeightedTexts
from spacekit.search.passages import Passage
from spacekit.search.terms import is_filler

_SEARCHED = 50
_SHARE_OF_BEST = 0.5
"""A match far below the best has only some common word of the prompt, as a rule."""


def news_in(
    memory: MemorySearch,
    request: Request,
    shown: Shown,
    pinned: list[EntryVersion],
    live: int,
    may_match: bool,
) -> ShownMemory:
    """`live` is the number of entries in the overlay."""
    texts = weighted_inputs(request.agent, memory.read, request.inputs)
    searches = may_match and not all(is_filler(text) for text, _ in texts)
    # A pin that was shown may have been corrected since. That is looked for along with matches.
    pins = [entry for entry in pinned if searches or not shown.has_entry(entry)]
    first = memory.pins_and_corrections(pins, live)
    first = [choice for choice in first if not shown.has_entry(choice.entry)]
    return _memory_with(memory, first, _new_matches(memory, texts, shown) if searches else [], live)


def _new_matches(memory: MemorySearch, texts: WeightedTexts, shown: Shown) -> list[Match]:
    """What an earlier prompt was given keeps its place, so asking again brings nothing worse."""
    instance, read, target = memory.instance, memory.read, memory.target
    found = search(instance, [target], texts, read.limit + _SEARCHED)
    least = _SHARE_OF_BEST * max((match.score for match in found), default=0)
    groups = with_corrections(instance, [target], texts, [m for m in found if m.score >= least])
    unknown = [[one for one in group if _key(one) not in shown.at_start] for group in groups]
    return [one for one in page_of(unknown, read.limit) if _key(one) not in shown.since]


def _memory_with(
    memory: MemorySearch, first: list[Choice], matches: list[Match], live: int
) -> ShownMemory:
    definition, (chosen, _) = memory.binding.memory, fitted(first, matches, memory.read.budget)
    blocks = tuple(block_of(one.item) for one in matches if isinstance(one.item, Passage))
    shown = tuple(oldest_first(choice.entry for choice in chosen))
    section = Section(definition.name, 0, None, blocks, shown, definition.shared)
    event = read_event(section, "follow-up", definition.digest, max(live - len(shown), 0))
    event.hits = [m.traced() for m in matches if isinstance(m.item, Passage) or m.item in shown]
    event.mode, event.chosen = memory.mode_used, reasons_if_corrected(chosen)
    return ShownMemory(section, event, hidden=not (blocks or shown))


def _key(match: Match) -> Key:
    if isinstance(item := match.item, Passage):
        return match.memory.name, item.fingerprint
    return item.id, item.version
