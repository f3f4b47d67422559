"""What an MCP client can call: `read_memory` and the agent's own tools. Each call is one run."""

from collections.abc import Mapping
from functools import partial

from spacekit import Agent, RefusedError, Reply, Space, Tool
from spacekit.runtime.runs.startup_checks import Caller
from spacekit.runtime.tools.arguments import checked_arguments, tool_named
from spacekit.runtime.tools.registry import granted
from spacekit.runtime.tools.tool import schema_of
from spacekit.text import count, digest

READ = "read_memory"
PAGE_CHARACTERS = 20_000
"""Clients cut a long result short, or set it aside in a file."""


def offered(space: Space, caller: Caller) -> list[Tool]:
    return [_read_tool(space.agent(caller.agent)), *space.tools(caller.agent)]


def call(
    space: Space, caller: Caller, name: str, arguments: Mapping[str, object] | None
) -> list[Reply]:
    """The texts of the result. A refusal is returned or raised."""
    start = partial(space.run, caller.agent, caller.context, session=caller.session)
    start = partial(start, notebook=caller.notebook, review=caller.review)
    agent = space.agent(caller.agent)
    if name in agent.tools:
        with start(prompt=False) as run:
            return [run.call(name, arguments)]
    try:
        tool = tool_named([_read_tool(agent), *granted(agent, None)], name)
        checked = checked_arguments(tool, arguments, caller.context or ())
    except RefusedError:
        with start(prompt=False) as run, run.tracing_refusal(None):
            raise
    page, version = (checked.values.pop(argument, None) for argument in _paging(agent))
    with start(checked.values) as run, run.tracing_refusal(None):
        replies = _page(agent, run.prompt, page or 1, version)  # A strict tool mode may fill in 0.
    return replies + [Reply(checked.remark().strip())] * bool(checked.ignored)


def _paging(agent: Agent) -> tuple[str, str]:
    """The names of the two paging arguments. They give way to the agent's inputs."""

    def free(name: str) -> str:
        return free(f"memory_{name}") if name in agent.inputs else name

    return free("page"), free("version")


def _read_tool(agent: Agent) -> Tool:
    page, version = _paging(agent)
    text = {"type": "string", "description": "An input of the task, if you have it."}
    properties = dict.fromkeys(agent.inputs, text) | {
        page: {"type": "integer", "description": "Which page of a long memory. By default 1."},
        version: text | {"description": "From page 2 on, the value that the previous page gave."},
    }
    schema = schema_of([]) | {"properties": properties}
    description = "Read your instructions and your memory as they are now. Call this first."
    return Tool(READ, description, schema, read_only=True)


def _page(agent: Agent, prompt: str, number: int, version: str | None) -> list[Reply]:
    """No server keeps a prompt between calls, so `version` shows that two pages belong together."""
    pages, current = _split(prompt), digest(prompt)[:8]
    page_name, version_name = _paging(agent)
    advice = f"Call {READ} again from {page_name}=1."
    if not 1 <= number <= len(pages):
        raise RefusedError(f"Your memory has {count(len(pages), 'page')}.", advice)
    if number > 1 and version not in (None, current):
        raise RefusedError("Your memory or your inputs changed since the previous page.", advice)
    if len(pages) == 1:
        return [Reply(prompt)]
    onward = (
        f"For the next, call {READ} with the same inputs, {page_name}={number + 1} and "
        f'{version_name}="{current}".'
        if number < len(pages)
        else "It is the last."
    )
    return [Reply(pages[number - 1]), Reply(f"This is page {number} of {len(pages)}. {onward}")]


def _split(text: str) -> list[str]:
    """Pages that add up to `text`, and end with a line where one ends in their second half."""
    pages, start = [], 0
    while len(text) > (end := start + PAGE_CHARACTERS):
        end = text.rfind("\n", start + PAGE_CHARACTERS // 2, end) + 1 or end
        pages.append(text[start:end])
        start = end
    return [*pages, text[start:]]
