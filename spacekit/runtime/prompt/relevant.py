"""What a prompt shows of a memory with `load: relevant`: the best matches for the run's inputs."""

from collections.abc import Sequence

from spacekit.runtime.entries.entry import EntryVersion
from spacekit.runtime.prompt.budget import Choice, oldest_first, reasons_if_corrected, within_budget
from spacekit.runtime.prompt.memory_search import MemorySearch, weighted_inputs
from spacekit.runtime.prompt.parts import NO_MATCH, ShownMemory, read_event, section_of, with_pinned
from spacekit.runtime.prompt.rendering import Block
from spacekit.runtime.recall.corrections import page_of, with_corrections
from spacekit.runtime.recall.match import Match
from spacekit.runtime.recall.searching import search
from spacekit.runtime.request import Request
from spacekit.search.passages import Passage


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
