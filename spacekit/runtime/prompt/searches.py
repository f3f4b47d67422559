"""The searches that one prompt makes in one memory. Use them outside any transaction."""

from collections.abc import Mapping, Sequence
from functools import cached_property

from spacekit.definitions.agent import Agent, Mode, Read
from spacekit.runtime.bindings import Binding
from spacekit.runtime.entries.entry import EntryVersion
from spacekit.runtime.prompt.already_shown import Shown, ShownKey
from spacekit.runtime.prompt.budget import (
    Choice,
    cost_of,
    in_shares,
    oldest_first,
    reasons_if_corrected,
    within_budget,
)
from spacekit.runtime.prompt.parts import NO_MATCH, ShownMemory, read_event, section_of, with_pinned
from spacekit.runtime.prompt.rendering import Block, Section
from spacekit.runtime.recall.corrections import Corrections, corrections, page_of, with_corrections
from spacekit.runtime.recall.indexes import Only
from spacekit.runtime.recall.match import Match, SearchTarget
from spacekit.runtime.recall.modes import Modes
from spacekit.runtime.recall.searching import search
from spacekit.runtime.request import Request
from spacekit.search.keywords import WeightedTexts
from spacekit.search.passages import Passage
from spacekit.search.terms import is_filler


class MemorySearch:
    def __init__(
        self, modes: Modes, read: Read, binding: Binding, only: Only | None = None
    ) -> None:
        self.instance, self.read, self.binding = modes.instance, read, binding
        self._modes, self._only = modes, only

    @cached_property
    def target(self) -> SearchTarget:
        """The first use may load the model. Only `load: relevant` searches the seed."""
        read, with_seed = self.read, self.read.load == "relevant"
        target = SearchTarget(
            self.binding, "keyword", read.threshold, read.rerank, with_seed, self._only
        )
        return self._modes.settled(read.mode, target)

    @property
    def mode_used(self) -> Mode | None:
        return self.target.mode if "target" in vars(self) else None

    def corrections(
        self, foremost: Sequence[EntryVersion], others: Sequence[EntryVersion] = ()
    ) -> Corrections:
        if not (entries := [*foremost, *others]):
            return {}
        return corrections(self.instance, self.target, entries, {one.id for one in foremost})

    def pins_and_corrections(self, pinned: Sequence[EntryVersion], live: int) -> list[Choice]:
        """`live` is the number of entries in the overlay."""
        later = self.corrections_of_pins(pinned) if live > len(pinned) else []
        return [*(Choice(entry, "pinned") for entry in pinned), *later]

    def corrections_of_pins(self, shown: Sequence[EntryVersion]) -> list[Choice]:
        """Those that are not `shown` yet, as far as the budget goes."""
        pinned, room = [entry for entry in shown if entry.pinned], self.read.budget - cost_of(shown)
        return (
            in_shares({"pinned": pinned}, room, self.corrections(pinned), shown) if room > 0 else []
        )


def weighted_inputs(agent: Agent, read: Read, inputs: Mapping[str, str]) -> WeightedTexts:
    weights = dict(read.fields) or dict.fromkeys(agent.inputs or sorted(inputs), 1.0)
    return [
        (inputs[name], weight)
        for name, weight in weights.items()
        if weight and any(map(str.isalnum, inputs.get(name, "")))
    ]


# What a prompt shows of a memory with `load: relevant`: the best matches for the run's inputs.


def best_matches(
    memory: MemorySearch, request: Request, pinned: Sequence[EntryVersion], live: int
) -> ShownMemory:
    """`live` is the number of entries in the overlay."""
    instance, read, definition = memory.instance, memory.read, memory.binding.memory
    texts = weighted_inputs(request.agent, read, request.inputs)
    first, matches = memory.pins_and_corrections(pinned, live), []
    if texts:
        best = search(instance, [memory.target], texts, read.limit + len(first))
        others = [match for match in best if all(match.id != one.entry.id for one in first)]
        matches = page_of(with_corrections(instance, [memory.target], texts, others), read.limit)
    blocks = [block_of(match.item) for match in matches if isinstance(match.item, Passage)]
    chosen, unfit = fitted(first, matches, read.budget)
    shown = oldest_first(choice.entry for choice in chosen)
    if not texts:
        notice = "This run has no input to match, so nothing is shown."
    elif not matches:
        notice = NO_MATCH
    else:
        notice = "Only the best matches for this run's input are shown."
    if unfit:
        notice += f" {unfit} more did not fit."
    notice = with_pinned(notice, pinned)
    section = section_of(request.agent, read, definition, blocks, shown, notice)
    event = read_event(section, read.load, definition.digest, max(live - len(shown), 0))
    event.hits = [m.traced() for m in matches if isinstance(m.item, Passage) or m.item in shown]
    event.mode, event.notice = memory.mode_used, None if matches else notice
    event.chosen = reasons_if_corrected(chosen)
    return ShownMemory(section, event, unfit)


def fitted(
    first: Sequence[Choice], matches: Sequence[Match], budget: int
) -> tuple[list[Choice], int]:
    """`first`, then the entries that fit, each after its corrections. Also how many do not."""
    wanted = {choice.entry.id: choice for choice in first}
    for match in matches:
        later = [one for one in matches if one.parts.get("may_correct") == match.id]
        for one in *reversed(later), match:
            if isinstance(one.item, EntryVersion):
                reason = "correction" if "may_correct" in one.parts else "match"
                wanted.setdefault(one.id, Choice(one.item, reason))
    entries = [choice.entry for choice in wanted.values()]
    kept = within_budget(entries, budget, entries[: len(first)])
    return [wanted[entry.id] for entry in kept], len(wanted) - len(kept)


def block_of(passage: Passage) -> Block:
    tag, about = "seed", [("section", " > ".join(passage.headings) or None)]
    if example := passage.example:
        tag = "example"
        about = [("key", example.key), ("type", example.type), ("description", example.description)]
    return Block(f"{passage.text}\n", tag, tuple((name, value) for name, value in about if value))


# Search one memory for what bears on a user's prompt, and its session has not been shown.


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


def _key(match: Match) -> ShownKey:
    if isinstance(item := match.item, Passage):
        return match.memory.name, item.fingerprint
    return item.id, item.version
