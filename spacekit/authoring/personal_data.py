"""Find personal data in a seed: the kinds that its memory refuses, and some in any example."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import islice

from spacekit.definitions.findings import Finding, Location
from spacekit.definitions.memory import Memory
from spacekit.personal_data import KINDS, find

_IN_EXAMPLES = {"email", "card"}
"""Examples are often pasted from real tickets, and then shipped."""
_MOST_FINDINGS = 20


def personal_data(memory: Memory) -> Iterator[Finding]:
    for finding in _found(memory, memory.refuse, "The seed holds {}, which this memory refuses."):
        yield replace(finding, severity="error")
    if memory.kind == "examples":
        yield from _found(memory, _IN_EXAMPLES - set(memory.refuse), "An example holds {}.")


def _found(memory: Memory, kinds: Collection[str], message: str) -> Iterator[Finding]:
    for found in islice(find(memory.seed, kinds), _MOST_FINDINGS):
        line, column = Location.of(memory.seed, found.start)
        yield Finding.at(
            memory.path,
            Location(memory.seed_line + line - 1, column),
            "personal-data",
            message.format(KINDS[found.kind]),
            "Replace it with a placeholder such as [customer]: seeds ship to every deployment.",
        )
