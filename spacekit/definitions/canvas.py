"""A whole Space at one moment: every agent and memory, and the bindings between them."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from spacekit.definitions.agent import READ_KEYS, Agent, Read
from spacekit.definitions.catalog import Catalog, Definition, Parsed
from spacekit.definitions.findings import Finding
from spacekit.definitions.memory import Memory
from spacekit.definitions.names import AGENT, MEMORY


class Canvas:
    """Files with errors are here as far as they could be read, so do not run what it holds."""

    def __init__(
        self, memory_files: dict[str, Parsed[Memory]], agent_files: dict[str, Parsed[Agent]]
    ) -> None:
        self.memory_files, self.agent_files = memory_files, agent_files
        self.memories = {name: file.draft for name, file in memory_files.items() if file.draft}
        self.agents = {name: file.draft for name, file in agent_files.items() if file.draft}
        self._memories_by_any_name = by_any_name(self.memories)
        self._agents_by_any_name = by_any_name(self.agents)
        self._readers: dict[str, list[str]] = defaultdict(list)
        self._writers: dict[str, list[str]] = defaultdict(list)
        for agent in self.agents.values():
            for read in agent.reads:
                self._readers[read.name].append(agent.name)
            if agent.write:
                self._writers[agent.write].append(agent.name)

    @classmethod
    def load(cls, catalog: Catalog, paths: list[str] | None = None) -> "Canvas":
        paths = catalog.source.paths() if paths is None else paths
        memories = sorted(filter(None, map(MEMORY.name_of, paths)))
        agents = sorted(filter(None, map(AGENT.name_of, paths)))
        return cls(
            {name: memory for name in memories if (memory := catalog.parse_memory(name))},
            {name: agent for name in agents if (agent := catalog.parse_agent(name))},
        )

    @property
    def findings(self) -> list[Finding]:
        """The findings of each file by itself. Validation adds those that involve several."""
        memories = [found for file in self.memory_files.values() for found in file.findings]
        return [found for file in self.agent_files.values() for found in file.findings] + memories

    def memory_once_named(self, name: str) -> Memory | None:
        """The memory that has this name, or had it before a rename."""
        return self._memories_by_any_name.get(name)

    def agent_once_named(self, name: str) -> Agent | None:
        return self._agents_by_any_name.get(name)

    def readers(self, memory: str) -> list[str]:
        return self._readers.get(memory, [])

    def writers(self, memory: str) -> list[str]:
        return self._writers.get(memory, [])

    def as_dict(self) -> dict[str, Any]:
        return {
            "agents": [
                {"name": name, "description": agent.description, **bindings_of(agent)}
                for name, agent in self.agents.items()
            ],
            "memories": [
                {
                    "name": name,
                    **settings_of(memory),
                    "readers": self.readers(name),
                    "writers": self.writers(name),
                }
                for name, memory in self.memories.items()
            ],
        }


def by_any_name(files: Mapping[str, Definition]) -> dict[str, Definition]:
    return {name: file for file in files.values() for name in file.names} | dict(files)


def bindings_of(agent: Agent) -> dict[str, Any]:
    return {
        "read": [{"name": read.name, **options_of(read)} for read in agent.reads],
        "write": agent.write,
        "tools": list(agent.tools),
    }


def options_of(read: Read) -> dict[str, Any]:
    options = {name: getattr(read, name) for name in READ_KEYS[1:]}
    options["mode"] = read.mode or "hybrid"
    return options | {"fields": dict(read.fields), "paths": list(read.paths)}


def settings_of(memory: Memory) -> dict[str, Any]:
    return {
        "description": memory.description,
        "scope": None if memory.scope is None else list(memory.scope),
        "shared": memory.shared,
        "retention_days": memory.retention_days,
        "max_entries": memory.max_entries,
        "kind": memory.kind,
        "renamed_from": list(memory.renamed_from),
        "review": memory.review,
        "refuse": list(memory.refuse) if memory.refuse or memory.refuses_nothing else None,
    }
