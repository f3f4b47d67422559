"""The `recall` tool."""

from typing import TYPE_CHECKING

from spacekit.core.text import count
from spacekit.definitions.agent import Agent
from spacekit.definitions.memory import Memory
from spacekit.runtime.entries.entry import EntryVersion
from spacekit.runtime.prompt.rendering import Section, section_text
from spacekit.runtime.recall.hit import RECALL_LIMIT
from spacekit.runtime.tools.tool import RunCalls, Tool, schema_of

if TYPE_CHECKING:
    from spacekit.runtime.recall.match import Match

_BY_KEYWORD = "Search by meaning is not available, so this went by keyword alone."
_MOST_RESULTS = 50
_REPLY_CHARACTERS = 20_000
"""Clients cut a longer reply short. A result is never cut, and the longest entry fits."""


def define(agent: Agent, write_set: Memory | None) -> Tool:
    schema = schema_of(
        [],
        query=("string", "What to look for, in plain words. Leave it out to page through it all."),
        memory=("string", f"Only this memory: {', '.join(read.name for read in agent.reads)}."),
        limit=("integer", f"The most results, up to {_MOST_RESULTS}. By default {RECALL_LIMIT}."),
        offset=("integer", "How many results to skip."),
        since=("string", "Only entries from this date on, as 2031-04-05. Dates are in UTC."),
        until=("string", "Only entries up to and including this date."),
    )
    description = "Search your memory, both what your authors wrote and what was remembered."
    return Tool("recall", description, schema, read_only=True)


def serve(
    run: RunCalls,
    query: str | None = None,
    memory: str | None = None,
    limit: int = 0,
    offset: int = 0,
    since: str | None = None,
    until: str | None = None,
) -> str:
    """The hits in the prompt's own marks, so with the same guard on the text of entries."""
    limit = min(limit or RECALL_LIMIT, _MOST_RESULTS)  # A strict tool mode may fill in 0.
    filters = {"memory": memory, "since": since, "until": until}
    matches, by_keyword = run.search(query, limit, offset=offset, **filters)
    reply = _reply(matches, query, limit, offset, bool(since or until))
    return f"{reply.rstrip()}\n{_BY_KEYWORD}" if by_keyword else reply


def _reply(
    matches: "list[Match]", query: str | None, limit: int, offset: int, has_dates: bool
) -> str:
    from spacekit.runtime.prompt.searches import block_of  # Search is slow to import.

    if not matches:
        if has_dates and not offset:
            return "Nothing matches within those dates. Try other words or dates, or fewer."
        if query and not offset:
            return "Nothing matches. Try other words, or leave `query` out to page through it all."
        return "There is nothing more." if offset else "The memory is empty."
    parts: list[str] = []
    for match in matches:
        section = Section(match.memory.name, rank=0, shared=match.memory.shared)
        if isinstance(match.item, EntryVersion):
            section = section._replace(entries=(match.item,))
        else:
            section = section._replace(blocks=(block_of(match.item),))
        text = section_text(section, f"{match.score:.2f}" if query else None)
        if parts and sum(map(len, parts)) + len(text) > _REPLY_CHARACTERS:
            rest = count(len(matches) - len(parts), "more result")
            onward = f"call again with offset={offset + len(parts)}"
            return "".join(parts) + f"This reply was cut for length, leaving out {rest}: {onward}."
        parts.append(text)
    if len(matches) >= limit:
        parts.append(f"There may be more: call again with offset={offset + limit}.")
    return "".join(parts)
