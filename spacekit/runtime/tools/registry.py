"""Every tool by its name. Each is a module with `define` and `serve`."""

from spacekit.definitions.agent import Agent
from spacekit.definitions.memory import Memory
from spacekit.runtime.tools import files, forget, recall, remember
from spacekit.runtime.tools.tool import Tool

TOOLS = {"remember": remember, "recall": recall, "forget": forget, "files": files}


def granted(agent: Agent, write_set: Memory | None) -> list[Tool]:
    """`write_set` is None if the agent has none, or if its file cannot be read."""
    return [TOOLS[name].define(agent, write_set) for name in agent.tools]
