"""The `remember` tool."""

from typing import Any

from spacekit.definitions.agent import Agent
from spacekit.definitions.memory import Memory
from spacekit.runtime.tools.tool import RunCalls, Tool, schema_of


def define(agent: Agent, write_set: Memory | None) -> Tool:
    description = f"Keep one lasting fact in the memory '{agent.write}' for later runs."
    if write_set and write_set.description:
        description += f" What belongs there: {write_set.description}"
    return Tool(
        "remember",
        description,
        schema_of(
            ["text"],
            text=("string", "The fact, worded to make sense on its own. No secrets."),
            key=("string", "A short name for its subject. The same key replaces the earlier fact."),
            replaces=("string", "The id of an entry that this fact corrects."),
        ),
    )


def serve(run: RunCalls, **arguments: Any) -> str:
    result = run.remember(**arguments)
    said = {
        "added": "Remembered as entry {}.",
        "duplicate": "Already remembered as entry {} (duplicate).",
        "replaced": "Replaced entry {}.",
    }[result.outcome]
    return " ".join([said.format(result.entry.id), *result.warnings])
