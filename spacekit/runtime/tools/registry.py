"""The tools that a model is offered, and the checking of its calls."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from spacekit.credentials import redact
from spacekit.definitions.agent import Agent
from spacekit.definitions.memory import Memory
from spacekit.errors import RefusedError, SpacekitError

if TYPE_CHECKING:
    from spacekit.runtime.runs.run import Run

RECALL_LIMIT = 5
_MOST_RESULTS = 50


@dataclass(frozen=True)
class Tool:
    """A tool to offer to a model. `schema` is the JSON Schema of its arguments."""

    name: str
    description: str
    schema: dict[str, Any]
    read_only: bool = False
    """If False, the tool can also replace or remove entries."""


class Reply(str):
    """The text to give back to a model. `refused` tells whether the call was turned down."""

    refused: bool

    def __new__(cls, text: str, refused: bool = False) -> "Reply":
        reply = super().__new__(cls, text)
        reply.refused = refused
        return reply

    @classmethod
    def refusal(cls, error: SpacekitError) -> "Reply":
        return cls(redact(f"Refused: {error}"), refused=True)


def granted(agent: Agent, target: Memory | None) -> list[Tool]:
    """`target` is the agent's write set, where it can be read."""
    return [_TOOLS[name][0](agent, target) for name in agent.tools]


def parse_call(
    offered: list[Tool], name: object, arguments: object
) -> tuple[Callable[..., str], dict[str, Any]]:
    """The function that serves a call, and its arguments as the tool's schema has them."""
    tool = tool_named(offered, name)
    return _TOOLS[tool.name][1], checked_arguments(tool, arguments)


def tool_named(offered: list[Tool], name: object) -> Tool:
    if tool := next((tool for tool in offered if tool.name == name), None):
        return tool
    names = ", ".join(tool.name for tool in offered)
    advice = f"Call one of: {names}." if names else "This agent has no memory tools."
    raise RefusedError(f"There is no tool {_quoted(name)}.", advice)


def checked_arguments(tool: Tool, arguments: object) -> dict[str, Any]:
    properties, required = tool.schema["properties"], tool.schema["required"]
    usage = ", ".join(name if name in required else f"{name}?" for name in properties)
    advice = f"Call it again as {tool.name}({usage})."
    if isinstance(arguments, str):
        try:
            arguments = json.loads(arguments.strip() or "{}")
        except (ValueError, RecursionError):
            raise RefusedError("The arguments are not valid JSON.", advice) from None
    if not isinstance(arguments, Mapping | None):
        raise RefusedError("The arguments must be a JSON object.", advice)
    checked = {}
    for name, value in (arguments or {}).items():
        # Strict tool modes fill every optional argument, often with an empty value.
        if value is None or (name not in required and _is_blank(name, value)):
            continue
        if name not in properties:
            raise RefusedError(f"{tool.name} has no argument {_quoted(name)}.", advice)
        checked[name] = _converted(name, value, properties[name]["type"], advice)
    if missing := [name for name in required if name not in checked]:
        raise RefusedError(f"{tool.name} needs `{missing[0]}`.", advice)
    return checked


def _is_blank(name: object, value: object) -> bool:
    """White space counts only in the text of a file."""
    if isinstance(value, str) and name not in ("old_str", "new_str", "insert_text"):
        return not value.strip()
    return value in ("", [])


def _converted(name: str, value: object, kind: str, advice: str) -> object:
    if kind == "string" and (isinstance(value, str) or (name == "key" and type(value) is int)):
        return value
    if kind == "array" and isinstance(value, list):
        return [
            _converted(f"{name}[{at}]", item, "integer", advice) for at, item in enumerate(value)
        ]
    is_scalar = isinstance(value, str | float) or (type(value) is int and abs(value) < 10**9)
    if kind == "integer" and is_scalar and re.fullmatch(r"-?[0-9]{1,9}(\.0)?", str(value)):
        return int(float(str(value)))
    raise RefusedError(f"`{name}` must be {'a' if kind == 'string' else 'an'} {kind}.", advice)


def _quoted(name: object) -> str:
    """A name that the model made up, if it is too plain to be a secret or a mark."""
    plain = isinstance(name, str) and re.fullmatch("[A-Za-z_]{1,24}", name)
    return f"'{name}'" if plain else "by that name"


def schema_of(required: list[str], **properties: tuple[str, str]) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": {
            name: {"type": kind, "description": description}
            for name, (kind, description) in properties.items()
        },
        "required": required,
        "additionalProperties": False,
    }


def _remember_tool(agent: Agent, target: Memory | None) -> Tool:
    purpose = f" What belongs there: {target.description}" if target and target.description else ""
    return Tool(
        "remember",
        f"Keep one lasting fact in the memory '{agent.write}' for later runs.{purpose}",
        schema_of(
            ["text"],
            text=("string", "The fact, worded to make sense on its own. No secrets."),
            key=("string", "A short name for its subject. The same key replaces the earlier fact."),
            replaces=("string", "The id of an entry that this fact corrects."),
        ),
    )


def _remember(run: "Run", **arguments: Any) -> str:
    result = run.remember(**arguments)
    said = {
        "added": "Remembered as entry {}.",
        "duplicate": "Already remembered as entry {} (duplicate).",
        "replaced": "Replaced entry {}.",
    }[result.outcome]
    return " ".join([said.format(result.entry.id), *result.warnings])


def _recall_tool(agent: Agent, target: Memory | None) -> Tool:
    schema = schema_of(
        [],
        query=("string", "What to look for, in plain words. Leave it out to page through it all."),
        memory=("string", f"Only this memory: {', '.join(read.name for read in agent.reads)}."),
        limit=("integer", f"The most results, up to {_MOST_RESULTS}. By default {RECALL_LIMIT}."),
        offset=("integer", "How many results to skip."),
    )
    description = "Search your memory, both what your authors wrote and what was remembered."
    return Tool("recall", description, schema, read_only=True)


def _recall(
    run: "Run", query: str | None = None, memory: str | None = None, limit: int = 0, offset: int = 0
) -> str:
    from spacekit.runtime.recall.query import reply

    limit = min(limit or RECALL_LIMIT, _MOST_RESULTS)  # A strict tool mode may fill in 0.
    return reply(run._recall(query, memory, limit, offset)[0], limit, offset, bool(query))


def _forget_tool(agent: Agent, target: Memory | None) -> Tool:
    return Tool(
        "forget",
        f"Drop one of your entries in the memory '{agent.write}'. Pass either its id or its key.",
        schema_of([], id=("string", "The entry's id."), key=("string", "The entry's key.")),
    )


def _forget(run: "Run", **arguments: Any) -> str:
    return f"Forgot entry {run.forget(**arguments).id}."


def _files_tool(agent: Agent, target: Memory | None) -> Tool:
    schema = schema_of(
        ["command"],
        command=("string", "What to do."),
        path=("string", "A file or directory in /memories. For all commands but rename."),
        view_range=("array", "view: the first and last line; -1 is the end."),
        file_text=("string", "create: the text of the new file."),
        old_str=("string", "str_replace: text that occurs exactly once."),
        new_str=("string", "str_replace: what takes its place."),
        insert_line=("integer", "insert: the line to insert after; 0 is the start."),
        insert_text=("string", "insert: the text to insert."),
        old_path=("string", "rename: the file or directory to move."),
        new_path=("string", "rename: where it goes."),
    )
    changes = ["create", "str_replace", "insert", "delete", "rename"] * bool(agent.write)
    schema["properties"]["command"]["enum"] = ["view", *changes]
    schema["properties"]["view_range"]["items"] = {"type": "integer"}
    own = " Other files are your own notes, kept for later runs." * bool(agent.write)
    description = f"Your memory as files under /memories. /memories/seeds is read-only.{own}"
    return Tool("files", description, schema, read_only=not agent.write)


def _files(run: "Run", **arguments: Any) -> str:
    return run._files(arguments)


_TOOLS: dict[str, tuple[Callable[[Agent, Memory | None], Tool], Callable[..., str]]] = {
    "remember": (_remember_tool, _remember),
    "recall": (_recall_tool, _recall),
    "forget": (_forget_tool, _forget),
    "files": (_files_tool, _files),
}
