"""What an MCP client can call: `read_memory` and the agent's own tools. Each call is one run."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from spacekit import RefusedError, Reply, Run, Space, Tool
from spacekit.integrations.mcp.read_tool import READ, ReadTool
from spacekit.integrations.mcp.results import Result, pages_of
from spacekit.runtime.delivery import Delivery
from spacekit.runtime.runs.startup_checks import Caller
from spacekit.runtime.tools.arguments import checked_arguments, tool_named
from spacekit.runtime.tools.registry import granted
from spacekit.runtime.tracing import events
from spacekit.text import count, digest

PAGE_CHARACTERS = 20_000
"""Clients cut a long result short, or set it aside in a file."""
_PAGE = {"type": "integer", "description": "Which page of a long reply. By default 1."}


class Fit(NamedTuple):
    """How a server is fitted to its client."""

    max_bytes: int | None = None
    """The largest result that the client takes whole."""
    synced: bool = False
    """Whether the client has the instructions and seeds from its own files."""
    installed: bool = False
    """Whether `install` has set it up, with hooks that give the memory where they run."""

    @property
    def has_hooks(self) -> bool:
        return self.installed or self.synced


AS_USUAL = Fit()


def offered(space: Space, caller: Caller, fit: Fit = AS_USUAL) -> list[Tool]:
    own = [
        _with_pages(tool) if _has_pages(tool.name, fit) else tool
        for tool in space.tools(caller.agent)
    ]
    return [ReadTool(space.agent(caller.agent)).definition(fit.has_hooks), *own]


def call(
    space: Space,
    caller: Caller,
    name: str,
    arguments: Mapping[str, object] | None,
    fit: Fit = AS_USUAL,
) -> Result:
    """A refusal is returned or raised."""
    start = partial(space.run, caller.agent, caller.context, session=caller.session, prompt=False)
    start = partial(start, notebook=caller.notebook, review=caller.review)
    agent = space.agent(caller.agent)
    if name in agent.tools:
        with start() as run:
            return _own_call(run, name, dict(arguments or {}), fit)
    read = ReadTool(agent)
    try:
        tool = tool_named([read.definition(), *granted(agent, None)], name)
        checked = checked_arguments(tool, read.as_offered(arguments), caller.context or ())
    except RefusedError:
        with start() as run, run.tracing_refusal(None):
            raise
    values = checked.values
    delivery = Delivery(tuple(values.get(read.paths, ())), synced=fit.synced)
    with (
        space.run_for_client(caller, read.inputs_in(values), delivery) as run,
        run.tracing_refusal(None),
    ):
        number = values.get(read.page) or 1  # A strict tool mode may fill in 0.
        result = _page_of_prompt(read, run, number, values.get(read.version), fit)
    result.extend([Reply(checked.remark().strip())] if checked.ignored else [])
    return result


def _page_of_prompt(read: ReadTool, run: Run, number: int, version: str | None, fit: Fit) -> Result:
    """No server keeps a prompt between calls, so `version` shows that two pages belong together."""
    pages, current = pages_of(run.prompt, PAGE_CHARACTERS, fit.max_bytes), digest(run.prompt)[:8]
    advice = f"Call {READ} again from {read.page}=1."
    if not 1 <= number <= len(pages):
        raise RefusedError(f"Your memory has {count(len(pages), 'page')}.", advice)
    if number > 1 and version not in (None, current):
        raise RefusedError("Your memory or your inputs changed since the previous page.", advice)
    onward = f'{READ} with the same inputs, {read.page}={number + 1} and {read.version}="{current}"'
    return _page(pages, number, onward, {"run": run.id, "version": current})


def _page(pages: list[str], number: int, onward: str, fields: Mapping[str, Any]) -> Result:
    texts = [Reply(pages[number - 1])]
    if len(pages) > 1:
        last = f"For the next, call {onward}." if number < len(pages) else "It is the last."
        texts.append(Reply(f"This is page {number} of {len(pages)}. {last}"))
    return Result(texts, {**fields, "page": number, "pages": len(pages)})


def _has_pages(tool: str, fit: Fit) -> bool:
    """Any other tool may write, so it must not be called again for more of its reply."""
    return tool == "recall" and fit.max_bytes is not None


def _with_pages(tool: Tool) -> Tool:
    return replace(
        tool, schema=tool.schema | {"properties": tool.schema["properties"] | {"page": _PAGE}}
    )


def _own_call(run: Run, name: str, arguments: dict[str, object], fit: Fit) -> Result:
    number = 1
    if _has_pages(name, fit):
        with run.tracing_refusal(None):
            tool, given = (
                _with_pages(tool_named(run.tools, name)),
                {"page": arguments.pop("page", None)},
            )
            number = checked_arguments(tool, given).values.get("page") or 1
    reply = run.call(name, arguments)
    pages = pages_of(reply, PAGE_CHARACTERS, fit.max_bytes) if fit.max_bytes else [str(reply)]
    if reply.refused or not _has_pages(name, fit):
        advice = " View a long file in parts, with `view_range`." if name == "files" else ""
        notes = [Reply(f"This reply was cut for length.{advice}")] if len(pages) > 1 else []
        return Result([Reply(pages[0], reply.refused), *notes], _what_happened(run, fit))
    if not 1 <= number <= len(pages):
        with run.tracing_refusal(None):
            message = f"This reply has {count(len(pages), 'page')}."
            raise RefusedError(message, f"Call {name} again with page=1.")
    return _page(
        pages, number, f"{name} with the same arguments and page={number + 1}", {"run": run.id}
    )


def _what_happened(run: Run, fit: Fit) -> dict[str, Any]:
    """For a program that calls a tool, so that it need not read the text."""
    fields: dict[str, Any] = {"run": run.id}
    for event in map(events.typed, run.events):
        match event:
            case events.MemoryRemembered():
                fields |= {"outcome": event.outcome, "entry": event.entry}
            case events.MemoryForgotten():
                fields |= {"outcome": "forgotten", "entry": event.entry}
            case events.MemoryHeld():
                fields |= {"outcome": "held", "proposal": event.proposal}
            case events.MemoryRecalled() if not fit.max_bytes:
                fields["hits"] = [
                    {"id": hit.id, "memory": hit.memory, "source": hit.source, "score": hit.score}
                    for hit in event.hits
                ]
    return fields
