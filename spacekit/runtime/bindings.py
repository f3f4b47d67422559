"""Which overlays an agent sees and writes, given its instance and context."""

from collections.abc import Mapping
from typing import NamedTuple

from spacekit.definitions.agent import Agent
from spacekit.definitions.findings import DefinitionError, Finding
from spacekit.definitions.memory import Memory
from spacekit.errors import RefusedError
from spacekit.runtime.context import SESSION
from spacekit.runtime.instance import Instance
from spacekit.store.rows import SHARED, Address
from spacekit.text import canonical_json


class Binding(NamedTuple):
    """One memory as one run has it."""

    memory: Memory
    addresses: tuple[Address, ...]
    """New entries go to the first. The others hold entries from before a rename."""
    writers: tuple[str, ...]
    """The agent's name, then its earlier names."""


class Bindings(NamedTuple):
    bound: dict[str, Binding]
    failed: dict[str, DefinitionError]
    """The memories that are missing or have errors."""
    warnings: list[Finding]
    """Those of the memories' files."""


def bind_all(instance: Instance, agent: Agent, context: Mapping[str, str]) -> Bindings:
    """Load the agent's memories. Raises if `context` lacks a key that one of them needs."""
    bindings = Bindings({}, {}, [])
    for name in agent.memories:
        try:
            parsed = instance.catalog.bound(agent, name)
            memory = parsed.value()
        except DefinitionError as error:
            bindings.failed[name] = error
        else:
            bindings.warnings.extend(parsed.findings)
            bindings.bound[name] = bind(instance.name, agent, memory, context)
    return bindings


def bind(instance: str, agent: Agent, memory: Memory, context: Mapping[str, str]) -> Binding:
    scope = canonical_json(scope_values(memory, context))
    writers = (agent.name, *agent.renamed_from)
    addresses = tuple(
        Address(instance, name, owner, scope)
        for name in (memory.name, *memory.renamed_from)
        for owner in ((SHARED,) if memory.shared else writers)
    )
    return Binding(memory, addresses, writers)


def scope_values(memory: Memory, context: Mapping[str, str]) -> dict[str, str]:
    keys = memory.scope or ()
    if missing := [key for key in keys if key not in context]:
        pairs = [key for key in missing if key != SESSION]
        options = [f"--context {key}=VALUE" for key in pairs]
        arguments = ["context={" + ", ".join(f'"{key}": ...' for key in pairs) + "}"] * bool(pairs)
        if SESSION in missing:
            options, arguments = [*options, "--session ID"], [*arguments, "session=..."]
        raise RefusedError(
            f"The memory '{memory.name}' is kept apart by {' and '.join(keys)}, and no value was "
            f"given for {' or '.join(missing)}.",
            f"Pass {' '.join(options)}, or {', '.join(arguments)} in Python.",
        )
    return {key: context[key] for key in keys}
