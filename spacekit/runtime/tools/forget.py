"""The `forget` tool."""

from typing import Any

from spacekit.definitions.agent import Agent
from spacekit.definitions.memory import Memory
from spacekit.runtime.tools.tool import RunCalls, Tool, schema_of, waits_for_review


def define(agent: Agent, write_set: Memory | None) -> Tool:
    return Tool(
        "forget",
        f"Drop one of your entries in the memory '{agent.write}'. Pass either its id or its key.",
        schema_of([], id=("string", "The entry's id."), key=("string", "The entry's key.")),
    )


def serve(run: RunCalls, **arguments: Any) -> str:
    entry = run.forget(**arguments)
    return waits_for_review([entry]) if entry.held else f"Forgot entry {entry.id}."
