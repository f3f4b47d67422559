"""`read_memory`, whose arguments are an agent's inputs and a few of its own."""

import re
import unicodedata
from collections.abc import Mapping

from spacekit import Agent, Tool
from spacekit.runtime.tools.tool import schema_of

READ = "read_memory"

_SAFE_NAME = re.compile(r"[a-zA-Z0-9_.-]{1,64}")
"""Claude Code drops a tool that has an argument with any other name."""


class ReadTool:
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
