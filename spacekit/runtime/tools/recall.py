"""The `recall` tool."""

from spacekit.definitions.agent import Agent
from spacekit.definitions.memory import Memory
from spacekit.runtime.entries.entry import EntryVersion
from spacekit.runtime.prompt.rendering import Section, section_text
from spacekit.runtime.recall.hit import RECALL_LIMIT
from spacekit.runtime.tools.tool import RunCalls, Tool, schema_of

_MOST_RESULTS = 50


def define(agent: Agent, write_set: Memory | None) -> Tool:
    schema = schema_of(
        [],
        query=("string", "What to look for, in plain words. Leave it out to page through it all."),
        memory=("string", f"Only this memory: {', '.join(read.name for read in agent.reads)}."),
        limit=("integer", f"The most results, up to {_MOST_RESULTS}. By default {RECALL_LIMIT}."),
        offset=("integer", "How many results to skip."),
    )
    description = "Search your memory, both what your authors wrote and what was remembered."
    return Tool("recall", description, schema, read_only=True)


def serve(
    run: RunCalls,
    query: str | None = None,
    memory: str | None = None,
    limit: int = 0,
    offset: int = 0,
) -> str:
    """The hits in the prompt's own marks, so with the same guard on the text of entries."""
    from spacekit.runtime.prompt.relevant import block_of  # Search is slow to import.

    limit = min(limit or RECALL_LIMIT, _MOST_RESULTS)  # A strict tool mode may fill in 0.
    if not (matches := run.search(query, limit, memory=memory, offset=offset)):
        if query and not offset:
            return "Nothing matches. Try other words, or leave `query` out to page through it all."
        return "There is nothing more." if offset else "The memory is empty."
    parts = []
    for match in matches:
        section = Section(match.memory.name, rank=0, shared=match.memory.shared)
        if isinstance(match.item, EntryVersion):
            section = section._replace(entries=(match.item,))
        else:
            section = section._replace(blocks=(block_of(match.item),))
        parts.append(section_text(section, f"{match.score:.2f}" if query else None))
    if len(matches) >= limit:
        parts.append(f"There may be more: call again with offset={offset + limit}.")
    return "".join(parts)
