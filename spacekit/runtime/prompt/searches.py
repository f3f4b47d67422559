"""The searches that one prompt makes in one memory. Use them outside any transaction.

They find the corrections of pins, the matches for `load: relevant`, and what a hook adds to a
user's prompt.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property

from spacekit.definitions.agent import Agent, Mode, Read
from spacekit.runtime.bindings import Binding
from spacekit.runtime.entries.entry import EntryVersion
from spacekit.runtime.prompt.already_shown import AlreadyShown, ShownKey
from spacekit.runtime.prompt.budget import (
    Choice,
    cost_of,
    entries_of,
    in_shares,
    reasons_if_corrected,
    within_budget,
)
from spacekit.runtime.prompt.parts import NO_MATCH, ShownMemory, read_event, section_of, with_pinned
from spacekit.runtime.prompt.rendering import Section, SeedBlock
from spacekit.runtime.recall.corrections import Corrections, corrections, page_of, with_corrections
from spacekit.runtime.recall.indexes import SearchFilter
from spacekit.runtime.recall.match import Match, SearchTarget
from spacekit.runtime.recall.modes import SearchModes
from spacekit.runtime.recall.searching import search
from spacekit.runtime.request import Request
from spacekit.runtime.tracing.events import MemoryRead
from spacekit.search.keywords import WeightedTexts
from spacekit.search.passages import Passage
from spacekit.search.terms import is_filler

_SEARCHED = 50
_SHARE_OF_BEST = 0.5
"""A match far below the best has only some common word of the prompt, as a rule."""


class MemorySearch:
    def __init__(
        self, modes: SearchModes, read: Read, binding: Binding, only: SearchFilter | None = None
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
        pinned, budget_left = (
            [entry for entry in shown if entry.pinned],
            self.read.budget - cost_of(shown),
        )
        if budget_left <= 0:
            return []
        return in_shares({"pinned": pinned}, budget_left, self.corrections(pinned), shown)


def weighted_inputs(agent: Agent, read: Read, inputs: Mapping[str, str]) -> WeightedTexts:
    weights = dict(read.fields) or dict.fromkeys(agent.inputs or sorted(inputs), 1.0)
    return [
        (inputs[name], weight)
        for name, weight in weights.items()
        if weight and any(map(str.isalnum, inputs.get(name, "")))
    ]


def best_matches(
    memory: MemorySearch, request: Request, pinned: Sequence[EntryVersion], live: int
) -> ShownMemory:
    """What a prompt shows with `load: relevant`. `live` is the number of entries in the overlay."""
    instance, read = memory.instance, memory.read
    texts = weighted_inputs(request.agent, read, request.inputs)
    first, matches = memory.pins_and_corrections(pinned, live), []
    if texts:
        best = search(instance, [memory.target], texts, read.limit + len(first))
        others = [match for match in best if all(match.id != one.entry.id for one in first)]
        matches = page_of(with_corrections(instance, [memory.target], texts, others), read.limit)
    chosen, unfit = _fitted(first, matches, read.budget)
    if not texts:
        notice = "This run has no input to match, so nothing is shown."
    elif not matches:
        notice = NO_MATCH
    else:
        notice = "Only the best matches for this run's input are shown."
    if unfit:
        notice += f" {unfit} more did not fit."
    notice = with_pinned(notice, pinned)
    section = section_of(request.agent, read, memory.binding.memory, notice=notice)
    section, event = _filled(memory, section, read.load, chosen, matches, live)
    event.notice = None if matches else notice
    return ShownMemory(section, event, unfit)


def _filled(
    memory: MemorySearch,
    section: Section,
    load: str,
    chosen: Sequence[Choice],
    matches: Sequence[Match],
    live: int,
) -> tuple[Section, MemoryRead]:
    """`section` with the matching passages and the chosen entries, and the event that traces it."""
    blocks = tuple(block_of(one.item) for one in matches if isinstance(one.item, Passage))
    shown = entries_of(chosen)
    section = section._replace(blocks=blocks, entries=shown)
    event = read_event(section, load, memory.binding.memory.digest, max(live - len(shown), 0))
    event.hits = [m.traced() for m in matches if isinstance(m.item, Passage) or m.item in shown]
    event.mode, event.chosen = memory.mode_used, reasons_if_corrected(chosen)
    return section, event


def _fitted(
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


def block_of(passage: Passage) -> SeedBlock:
    tag, about = "seed", [("section", " > ".join(passage.headings) or None)]
    if example := passage.example:
        tag = "example"
        about = [("key", example.key), ("type", example.type), ("description", example.description)]
    return SeedBlock(
        f"{passage.text}\n", tag, tuple((name, value) for name, value in about if value)
    )


def unshown_matches(
    memory: MemorySearch,
    request: Request,
    shown: AlreadyShown,
    pinned: list[EntryVersion],
    live: int,
    may_match: bool,
) -> ShownMemory:
    """What bears on a user's prompt, and the session has not been shown yet."""
    texts = weighted_inputs(request.agent, memory.read, request.inputs)
    searches = may_match and not all(is_filler(text) for text, _ in texts)
    # A pin that was shown may have been corrected since. That is looked for along with matches.
    pins = [entry for entry in pinned if searches or not shown.has_entry(entry)]
    first = memory.pins_and_corrections(pins, live)
    first = [choice for choice in first if not shown.has_entry(choice.entry)]
    matches = _new_matches(memory, texts, shown) if searches else []
    chosen, _ = _fitted(first, matches, memory.read.budget)
    section = Section(memory.binding.memory.name, 0, shared=memory.binding.memory.shared)
    section, event = _filled(memory, section, "follow-up", chosen, matches, live)
    return ShownMemory(section, event, hidden=not (section.blocks or section.entries))


def _new_matches(memory: MemorySearch, texts: WeightedTexts, shown: AlreadyShown) -> list[Match]:
    """Matches that were shown since the start still count towards the limit, so that asking the
    same again does not bring ever worse ones.
    """
    instance, read, target = memory.instance, memory.read, memory.target
    found = search(instance, [target], texts, read.limit + _SEARCHED)
    least = _SHARE_OF_BEST * max((match.score for match in found), default=0)
    groups = with_corrections(instance, [target], texts, [m for m in found if m.score >= least])
    unknown = [[one for one in group if _key(one) not in shown.at_start] for group in groups]
    return [one for one in page_of(unknown, read.limit) if _key(one) not in shown.since]


def _key(match: Match) -> ShownKey:
    if isinstance(item := match.item, Passage):
        return match.memory.name, item.fingerprint
    return item.id, item.version
