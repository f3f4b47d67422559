"""What an MCP client can call: `read_memory` and the agent's own tools. Each call is one run."""

import json
import re
import unicodedata
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from spacekit import Agent, RefusedError, Reply, Run, Space, Tool
from spacekit.core.text import count, digest
from spacekit.runtime.request import Caller, Delivery
from spacekit.runtime.tools.arguments import checked_arguments, tool_named
from spacekit.runtime.tools.registry import granted
from spacekit.runtime.tools.tool import schema_of
from spacekit.runtime.tracing import events

READ = "read_memory"

_SAFE_NAME = re.compile(r"[a-zA-Z0-9_.-]{1,64}")
"""Claude Code drops a tool that has an argument with any other name."""
_BYTES_BESIDE_A_PAGE = 700
"""Bytes for what stands beside a page: the way to the next, ids, and a client's own wrapping."""
PAGE_CHARACTERS = 20_000
"""Clients cut a long result short, or set it aside in a file."""
_PAGE = {"type": "integer", "description": "Which page of a long reply. By default 1."}


class ReadTool:
    """`read_memory`, whose arguments are an agent's inputs and a few of its own."""

    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._inputs = {name: name for name in agent.inputs if _SAFE_NAME.fullmatch(name)}
        """The agent's inputs, by the names under which they are offered."""
        self.page, self.version, self.paths = map(self._free, ("page", "version", "paths"))
        for number, name in enumerate(agent.inputs, 1):
            if name not in self._inputs:
                self._inputs[self._safe_name(name, number)] = name

    def definition(self, has_hooks: bool = False) -> Tool:
        properties: dict[str, dict[str, object]] = {}
        for offered, name in self._inputs.items():
            what = "An input" if offered == name else f"The input '{name}'"
            properties[offered] = _text(f"{what} of the task, if you have it.")
        if any(read.paths for read in self._agent.reads):
            about = "The files that you will work on. It adds the memory that is for them."
            properties[self.paths] = {
                "type": "array",
                "items": {"type": "string"},
                "description": about,
            }
        about = "Which page of a long memory. By default 1."
        properties[self.page] = {"type": "integer", "description": about}
        properties[self.version] = _text("From page 2 on, the value that the previous page gave.")
        description = "Read your instructions and your memory as they are now. Call this first."
        if has_hooks:
            description = "Read your memory as it is now, if you were not given it or need more."
        return Tool(READ, description, schema_of([]) | {"properties": properties}, read_only=True)

    def as_offered(self, arguments: Mapping[str, object] | None) -> dict[str, object]:
        """An input is also accepted under its own name."""
        offered = {name: safe for safe, name in self._inputs.items()}
        return {offered.get(name, name): value for name, value in (arguments or {}).items()}

    def inputs_in(self, values: Mapping[str, object]) -> dict[str, object]:
        return {self._inputs[name]: value for name, value in values.items() if name in self._inputs}

    def _free(self, name: str) -> str:
        """The tool's own arguments give way to the agent's inputs."""
        return self._free(f"memory_{name}") if name in self._inputs else name

    def _safe_name(self, name: str, number: int) -> str:
        """`grosse` for `größe`. A name that leaves nothing, or another's, goes by its number."""
        letters = unicodedata.normalize("NFKD", name.casefold().replace(":", "_"))
        safe = "".join(_SAFE_NAME.findall(letters))[:64].strip("_.-") or f"input_{number}"
        while safe in (*self._inputs, self.page, self.version, self.paths):
            safe = f"{safe[:50]}_{number}"
            number += 1
        return safe


def _text(description: str) -> dict[str, object]:
    return {"type": "string", "description": description}


class ToolResult(NamedTuple):
    """A tool's result, which a client gets as text and as structured content."""

    reply: Reply
    """The whole reply, or one page of it."""
    notes: Sequence[str] = ()
    fields: Mapping[str, Any] = {}

    @property
    def texts(self) -> list[str]:
        return [str(self.reply), *self.notes]

    def structured(self) -> dict[str, Any] | None:
        """It has all the text, since Claude Code and Codex show a model this in place of that."""
        if self.reply.refused:
            return None
        note = {"note": " ".join(self.notes)} if self.notes else {}
        return {"text": str(self.reply), **note, **self.fields}


def pages_of(text: str, characters: int, max_bytes: int | None) -> list[str]:
    """Pages that add up to `text`, and end with a line where one ends in their second half."""
    pages, start = [], 0
    while len(text) > (end := start + _fitting(text[start : start + characters], max_bytes)):
        end = text.rfind("\n", (start + end) // 2, end) + 1 or end
        pages.append(text[start:end])
        start = end
    return [*pages, text[start:]]


def _fitting(text: str, max_bytes: int | None) -> int:
    """How many of the first characters fit, once they are quoted as JSON."""
    if max_bytes is None:
        return len(text)

    def size(length: int) -> int:
        return len(json.dumps(text[:length], ensure_ascii=False).encode(errors="replace"))

    return bisect_right(range(1, len(text) + 1), max_bytes - _BYTES_BESIDE_A_PAGE, key=size)


class ClientOptions(NamedTuple):
    """What a server is told about its client."""

    max_bytes: int | None = None
    """The largest result that the client takes whole."""
    synced: bool = False
    """Whether the client has the instructions and seeds from its own files."""
    installed: bool = False
    """Whether `install` has set it up, with hooks that give the memory where they run."""

    @property
    def has_hooks(self) -> bool:
        return self.installed or self.synced


DEFAULT_OPTIONS = ClientOptions()


def offered(space: Space, caller: Caller, client: ClientOptions = DEFAULT_OPTIONS) -> list[Tool]:
    own = [
        _with_pages(tool) if _has_pages(tool.name, client) else tool
        for tool in space.tools(caller.agent)
    ]
    return [ReadTool(space.agent(caller.agent)).definition(client.has_hooks), *own]


def call(
    space: Space,
    caller: Caller,
    name: str,
    arguments: Mapping[str, object] | None,
    client: ClientOptions = DEFAULT_OPTIONS,
) -> ToolResult:
    """A refusal is returned or raised."""
    agent = space.agent(caller.agent)
    if name in agent.tools:
        with space.run_for(caller) as run:
            return _own_call(run, name, dict(arguments or {}), client)
    read = ReadTool(agent)
    try:
        tool = tool_named([read.definition(), *granted(agent, None)], name)
        checked = checked_arguments(tool, read.as_offered(arguments), caller.context or ())
    except RefusedError:
        with space.run_for(caller) as run, run.tracing_refusal(None):
            raise
    values = checked.values
    delivery, paths = Delivery(synced=client.synced), values.get(read.paths)
    with (
        space.run_for(caller, read.inputs_in(values), delivery, paths=paths, prompt=True) as run,
        run.tracing_refusal(None),
    ):
        number = values.get(read.page) or 1  # A strict tool mode may fill in 0.
        result = _page_of_prompt(read, run, number, values.get(read.version), client)
    if checked.ignored:
        return result._replace(notes=[*result.notes, checked.remark().strip()])
    return result


def _page_of_prompt(
    read: ReadTool, run: Run, number: int, version: str | None, client: ClientOptions
) -> ToolResult:
    """No server keeps a prompt between calls, so `version` shows that two pages belong together."""
    pages, current = pages_of(run.prompt, PAGE_CHARACTERS, client.max_bytes), digest(run.prompt)[:8]
    advice = f"Call {READ} again from {read.page}=1."
    if not 1 <= number <= len(pages):
        raise RefusedError(f"Your memory has {count(len(pages), 'page')}.", advice)
    if number > 1 and version not in (None, current):
        raise RefusedError("Your memory or your inputs changed since the previous page.", advice)
    onward = f'{READ} with the same inputs, {read.page}={number + 1} and {read.version}="{current}"'
    return _page(pages, number, onward, {"run": run.id, "version": current})


def _page(pages: list[str], number: int, onward: str, fields: Mapping[str, Any]) -> ToolResult:
    notes = []
    if len(pages) > 1:
        last = f"For the next, call {onward}." if number < len(pages) else "It is the last."
        notes.append(f"This is page {number} of {len(pages)}. {last}")
    return ToolResult(
        Reply(pages[number - 1]), notes, {**fields, "page": number, "pages": len(pages)}
    )


def _has_pages(tool: str, client: ClientOptions) -> bool:
    """Any other tool may write, so it must not be called again for more of its reply."""
    return tool == "recall" and client.max_bytes is not None


def _with_pages(tool: Tool) -> Tool:
    return replace(
        tool, schema=tool.schema | {"properties": tool.schema["properties"] | {"page": _PAGE}}
    )


def _own_call(
    run: Run, name: str, arguments: dict[str, object], client: ClientOptions
) -> ToolResult:
    number = 1
    if _has_pages(name, client):
        with run.tracing_refusal(None):
            tool, given = (
                _with_pages(tool_named(run.tools, name)),
                {"page": arguments.pop("page", None)},
            )
            number = checked_arguments(tool, given).values.get("page") or 1
    reply = run.call(name, arguments)
    pages = pages_of(reply, PAGE_CHARACTERS, client.max_bytes) if client.max_bytes else [str(reply)]
    if reply.refused or not _has_pages(name, client):
        advice = " View a long file in parts, with `view_range`." if name == "files" else ""
        notes = [f"This reply was cut for length.{advice}"] if len(pages) > 1 else []
        return ToolResult(Reply(pages[0], reply.refused), notes, _what_happened(run, client))
    if not 1 <= number <= len(pages):
        with run.tracing_refusal(None):
            message = f"This reply has {count(len(pages), 'page')}."
            raise RefusedError(message, f"Call {name} again with page=1.")
    return _page(
        pages, number, f"{name} with the same arguments and page={number + 1}", {"run": run.id}
    )


def _what_happened(run: Run, client: ClientOptions) -> dict[str, Any]:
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
            case events.MemoryRecalled() if not client.max_bytes:
                fields["hits"] = [
                    {"id": hit.id, "memory": hit.memory, "source": hit.source, "score": hit.score}
                    for hit in event.hits
                ]
    return fields
