"""The two uses of search: a `recall`, and a memory with `load: relevant`."""

from collections.abc import Iterable, Mapping

from spacekit import limits
from spacekit.definitions.agent import MODES, Agent, Mode, Read
from spacekit.definitions.names import MEMORY
from spacekit.errors import RefusedError
from spacekit.runtime.bindings import Binding, Bindings
from spacekit.runtime.input_checks import checked_page
from spacekit.runtime.instance import Instance
from spacekit.runtime.prompt import rendering as prompt
from spacekit.runtime.prompt.rendering import Block, Section
from spacekit.runtime.prompt.selection import Reading, reading_of, within_budget
from spacekit.runtime.recall.searching import Fields, Match, Target, browse, search
from spacekit.search.passages import Passage
from spacekit.store.rows import Row


def recall(
    instance: Instance,
    agent: Agent,
    bindings: Bindings,
    *,
    query: str | None,
    memory: str | None,
    limit: int,
    offset: int,
    mode: Mode | None,
    threshold: float | None,
) -> list[Match]:
    checked_page(limit, offset, limits.HITS)
    if not isinstance(query, str | None) or len(query or "") > limits.ENTRY_CHARACTERS:
        message = f"The query must be text of at most {limits.ENTRY_CHARACTERS:,} characters."
        raise RefusedError(message, "Pass a few words or a question.")
    if mode not in (None, *MODES):
        raise RefusedError("That is not a mode of search.", f"Use one of {', '.join(MODES)}.")
    if threshold is not None and not (isinstance(threshold, int | float) and 0 <= threshold <= 1):
        raise RefusedError("The threshold must be a number from 0 to 1.", "Pass one such as 0.25.")
    targets = [
        Target(
            bindings.bound[read.name],
            mode or read.mode,
            # With `load: relevant` the threshold guards the prompt, and recall reaches the rest.
            read.threshold * (read.load != "relevant") if threshold is None else threshold,
        )
        for read in _reads(agent, bindings, memory)
    ]
    if query and query.strip():
        return search(instance, targets, [(query, 1)], offset + limit)[offset:]
    return browse(instance, targets, limit, offset)


def _reads(agent: Agent, bindings: Bindings, memory: str | None) -> list[Read]:
    if not agent.reads:
        raise RefusedError(
            f"The agent '{agent.name}' has no read set.",
            f"Name a memory under `memory: read:` in {agent.path}.",
        )
    reads = list(agent.reads)
    if memory:
        reads = [
            read
            for read in reads
            if memory in (read.name, read.name + MEMORY.suffix, MEMORY.path(read.name))
        ]
    if not reads:
        names = ", ".join(read.name for read in agent.reads)
        raise RefusedError("That memory is not in the read set.", f"Name one of: {names}.")
    if all(read.name in bindings.failed for read in reads):
        error = bindings.failed[reads[0].name]
        raise RefusedError(f"'{reads[0].name}' cannot be read: {error.message}", error.help)
    return [read for read in reads if read.name in bindings.bound]


def relevant(
    instance: Instance,
    agent: Agent,
    read: Read,
    binding: Binding,
    inputs: Mapping[str, str],
    live: int,
) -> Reading:
    """What a prompt shows of a memory with `load: relevant`, whose overlay has `live` entries."""
    fields = _fields(agent, read, inputs)
    target = Target(binding, read.mode, read.threshold)
    matches = search(instance, [target], fields, read.limit) if fields else []
    rows = [match.item for match in matches if isinstance(match.item, Row)]
    shown = sorted(within_budget(rows, read.budget), key=lambda row: row.position)
    if not fields:
        notice = "This run has no input to match, so nothing is shown."
    elif not matches:
        notice = "Nothing here matches this run's input."
    else:
        notice = "Only the best matches for this run's input are shown."
    if len(shown) < len(rows):
        notice += f" {len(rows) - len(shown)} more did not fit."
    omitted = max(live - len(shown), 0)
    reading = reading_of(agent, read, binding.memory, _blocks(matches), shown, omitted, notice)
    hits = [m.hit().traced() for m in matches if isinstance(m.item, Passage) or m.item in shown]
    more = {"mode": read.mode, "hits": hits, "notice": None if matches else notice}
    return reading._replace(fields=reading.fields | more)


def _fields(agent: Agent, read: Read, inputs: Mapping[str, str]) -> Fields:
    weights = dict(read.fields) or dict.fromkeys(agent.inputs or sorted(inputs), 1.0)
    return [
        (inputs[name], weight)
        for name, weight in weights.items()
        if weight and any(map(str.isalnum, inputs.get(name, "")))
    ]


def _blocks(matches: Iterable[Match]) -> list[Block]:
    found = []
    for passage in (match.item for match in matches if isinstance(match.item, Passage)):
        if example := passage.example:
            about = (
                ("key", example.key),
                ("type", example.type),
                ("description", example.description),
            )
            found.append(
                Block(f"{passage.text}\n", "example", tuple((n, v) for n, v in about if v))
            )
        else:
            place = (("section", " > ".join(passage.headings)),) * bool(passage.headings)
            found.append(Block(f"{passage.text}\n", "seed", place))
    return found


def reply(matches: list[Match], limit: int, offset: int, searched: bool) -> str:
    """Hits for a model, in the prompt's own marks and with the same guard on entries."""
    if not matches:
        if searched and not offset:
            return "Nothing matches. Try other words, or leave `query` out to page through it all."
        return "There is nothing more." if offset else "The memory is empty."
    parts = []
    for match in matches[:limit]:
        rows = (match.item,) if isinstance(match.item, Row) else ()
        section = Section(
            match.memory.name, 0, None, tuple(_blocks([match])), rows, match.memory.shared
        )
        parts.append(prompt.section_text(section, f"{match.score:.2f}" if searched else None))
    if len(matches) >= limit:
        parts.append(f"There may be more: call again with offset={offset + limit}.")
    return "".join(parts)
