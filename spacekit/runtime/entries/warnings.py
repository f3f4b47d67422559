"""What a caller is told about a write that succeeded, but may not do what was meant."""

from collections.abc import Collection, Iterator

from spacekit.runtime.bindings import Binding
from spacekit.runtime.entries.entry import budget_cost
from spacekit.runtime.request import Request
from spacekit.store.overlays import Overlay


def write_warnings(
    request: Request, binding: Binding, overlays: Collection[Overlay], text: str
) -> Iterator[str]:
    """`overlays` have the totals from after `text` was written."""
    memory = binding.memory
    if memory.scope is None and request.context and not binding.notebook:
        yield (
            f"The memory '{memory.name}' has no scope, so all callers share its entries, whatever "
            f"their context. In {memory.path}, set `scope: {next(iter(request.context))}` "
            "to keep them apart, or `scope: []` if sharing is meant."
        )
    read = request.agent.read_of(memory.name)
    if not read or read.load != "full":
        return
    live = sum(overlay.live for overlay in overlays)
    cost = budget_cost(sum(overlay.characters for overlay in overlays), live)
    too_long = len(text) > read.budget
    if too_long or (cost > read.budget and live > 1):
        lost = "the oldest entries are left out"
        if too_long:
            lost = "this entry alone is longer, so no entries will be shown"
        yield (
            f"The entries of '{read.name}' are past the prompt's budget of {read.budget:,} "
            f"characters: {lost}. They stay stored."
        )
