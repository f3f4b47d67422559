"""What a caller is told about a read or a write that succeeded, but may not do what was meant."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from spacekit.core.text import count
from spacekit.definitions.agent import Agent, Read
from spacekit.runtime.bindings import Binding
from spacekit.runtime.entries.changes import Fact
from spacekit.runtime.entries.entry import cost_of_all
from spacekit.runtime.request import Request
from spacekit.store.overlays import Overlay
from spacekit.store.rows import Address, Row


class RunWarning(NamedTuple):
    text: str
    outgrown: Address | None = None
    """The overlay, if the warning is that it is past a budget. That is logged only once."""


def left_out_warning(agent: Agent, read: Read, binding: Binding, left_out: int) -> RunWarning:
    return RunWarning(
        f"The prompt leaves out {count(left_out, 'entry', 'entries')} of '{read.name}', past its "
        f"budget of {read.budget:,} characters. {_remedy(agent, read)}",
        binding.addresses[0],
    )


def skipped_by_session_warning(read: Read) -> RunWarning:
    return RunWarning(
        f"The memory '{read.name}' was added to the agent after this session began, so the prompt "
        "leaves it out. A new session shows it."
    )


def _remedy(agent: Agent, read: Read) -> str:
    settings = "set `load: auto` or raise `budget`" if read.load == "full" else "raise `budget`"
    return f"Pin what must stay, run `spacekit store compact`, or {settings} in {agent.path}."


def write_warnings(
    request: Request,
    binding: Binding,
    overlays: Collection[Overlay],
    fact: Fact,
    row: Row,
    replaced: Collection[Row],
) -> Iterator[RunWarning]:
    """`overlays` have the totals from after `fact` was written as `row`."""
    memory = binding.memory
    asked_for = row.retention_days if fact.retention_days else None
    if memory.retention_days and (asked_for or 0) > memory.retention_days:
        yield RunWarning(
            f"The memory '{memory.name}' keeps entries for {count(memory.retention_days, 'day')}, "
            "and an entry's `retention_days` cannot lengthen that."
        )
    if any(fact.is_stated_before(old.stated) and old.text != row.text for old in replaced):
        yield RunWarning("An entry was replaced by a fact that was stated before it.")
    read = request.agent.read_of(memory.name)
    if not read or read.load != "full":
        return
    live = sum(overlay.live for overlay in overlays)
    too_long = len(row.text) > read.budget and not row.pinned
    if too_long or (cost_of_all(overlays) > read.budget and live > 1):
        lost = "the oldest entries are left out"
        if too_long:
            lost = "this entry alone is longer, so no entries will be shown"
        yield RunWarning(
            f"The entries of '{read.name}' are past the prompt's budget of {read.budget:,} "
            f"characters: {lost} unless pinned. They stay stored. {_remedy(request.agent, read)}",
            binding.addresses[0],
        )
