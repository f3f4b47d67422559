"""Check what a `recall` asks for, and search the memories that it means."""

from typing import NamedTuple

from spacekit.core import limits
from spacekit.core.errors import RefusedError
from spacekit.core.times import GivenTime, checked_period
from spacekit.definitions.agent import MODES, Agent, Mode, Read
from spacekit.definitions.findings import FileError
from spacekit.definitions.names import MEMORY
from spacekit.runtime.bindings import Bindings
from spacekit.runtime.entries.metadata import Metadata, checked_entry_filter
from spacekit.runtime.input_checks import checked_page
from spacekit.runtime.recall.corrections import page_of, with_corrections
from spacekit.runtime.recall.indexes import SearchFilter
from spacekit.runtime.recall.match import Match, SearchTarget
from spacekit.runtime.recall.modes import SearchModes
from spacekit.runtime.recall.searching import browse, search
from spacekit.search.terms import is_filler
from spacekit.store.entries import NO_FILTER


class Recall(NamedTuple):
    """The arguments of `Run.recall`, as the caller gave them."""

    query: str | None
    limit: int
    mode: Mode | None = None
    memory: str | None = None
    offset: int = 0
    threshold: float | None = None
    where: Metadata | None = None
    since: GivenTime | None = None
    until: GivenTime | None = None
    rerank: bool | None = None


def recall(modes: SearchModes, agent: Agent, bindings: Bindings, asked: Recall) -> list[Match]:
    query, limit, mode, memory, offset, threshold = asked[:6]
    checked_page(limit, offset, limits.HITS)
    if not isinstance(query, str | None) or len(query or "") > limits.ENTRY_CHARACTERS:
        message = f"The query must be text of at most {limits.ENTRY_CHARACTERS:,} characters."
        raise RefusedError(message, "Give a few words or a question.")
    if mode not in (None, *MODES):
        raise RefusedError("`mode` is not a mode of search.", f"Use one of {', '.join(MODES)}.")
    if threshold is not None and not (isinstance(threshold, int | float) and 0 <= threshold <= 1):
        raise RefusedError("The threshold must be a number from 0 to 1.", "Pass one such as 0.25.")
    if not isinstance(asked.rerank, bool | None):
        message = "`rerank` must be True, False or None."
        raise RefusedError(message, "To choose the model, pass `Space.open(reranker=...)`.")
    period = checked_period(modes.instance.now(), asked.since, asked.until)
    wanted, targets = checked_entry_filter(asked.where, period), []
    only = None if wanted == NO_FILTER else SearchFilter(wanted)
    reads, is_search = _reads(agent, bindings, memory), bool(query and query.strip())
    if is_search and is_filler(query or ""):
        return []
    for read in reads:
        # Where the prompt shows matches, the threshold guards it, and recall reaches the rest.
        usual = 0.0 if read.load in ("relevant", "auto") else read.threshold
        lowest = usual if threshold is None else threshold
        rerank = read.rerank if asked.rerank is None else asked.rerank
        binding = bindings.bound[read.name]
        its_mode = modes.of(mode or read.mode) if is_search else "keyword"
        targets.append(SearchTarget(binding, its_mode, lowest, rerank, only=only))
    if not (query and is_search):
        return browse(modes.instance, targets, limit, offset)
    found = search(modes.instance, targets, [(query, 1)], offset + limit, explain=True)
    return page_of(with_corrections(modes.instance, targets, [(query, 1)], found), limit, offset)


def _reads(agent: Agent, bindings: Bindings, memory: str | None) -> list[Read]:
    if not agent.reads:
        raise RefusedError(
            f"The agent '{agent.name}' has no read set.",
            f"Name a memory under `memory: read:` in {agent.path}.",
        )
    reads = list(agent.reads)
    if memory:
        try:
            name = MEMORY.name(str(memory))
        except FileError:
            name = None
        reads = [read for read in reads if read.name == name]
    if not reads:
        names = ", ".join(read.name for read in agent.reads)
        raise RefusedError("That memory is not in the read set.", f"Name one of: {names}.")
    if all(read.name in bindings.failed for read in reads):
        error = bindings.failed[reads[0].name]
        raise RefusedError(f"'{reads[0].name}' cannot be read: {error.message}", error.help)
    return [read for read in reads if read.name in bindings.bound]
