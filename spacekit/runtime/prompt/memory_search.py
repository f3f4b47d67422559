"""The searches that one prompt makes in one memory. Use them outside any transaction."""

from collections.abc import Mapping, Sequence
from functools import cached_property

from spacekit.definitions.agent import Agent, Mode, Read
from spacekit.runtime.bindings import Binding
from spacekit.runtime.entries.entry import EntryVersion
from spacekit.runtime.prompt.budget import Choice, cost_of, in_shares
from spacekit.runtime.recall.corrections import Corrections, corrections
from spacekit.runtime.recall.match import Target
from spacekit.runtime.recall.modes import Modes
from spacekit.runtime.recall.snapshot import Only
from spacekit.search.keywords import WeightedTexts


class MemorySearch:
    def __init__(
        self, modes: Modes, read: Read, binding: Binding, only: Only | None = None
    ) -> None:
        self.instance, self.read, self.binding = modes.instance, read, binding
        self._modes, self._only = modes, only

    @cached_property
    def target(self) -> Target:
        """The first use may load the model. Only `load: relevant` searches the seed."""
        read, with_seed = self.read, self.read.load == "relevant"
        target = Target(self.binding, "keyword", read.threshold, read.rerank, with_seed, self._only)
        return self._modes.settled(read.mode, target)

    @property
    def mode_used(self) -> Mode | None:
        return self.target.mode if "target" in vars(self) else None

    def corrections(
        self, foremost: Sequence[EntryVersion], others: Sequence[EntryVersion] = ()
    ) -> Corrections:
        if not (entries := [*foremost, *others]):
            return {}
        return corrections(self.instance, self.target, entries, {one.id for one in foremost})

    def pins_and_corrections(self, pinned: Sequence[EntryVersion], live: int) -> list[Choice]:
        """`live` is the number of entries in the overlay."""
        later = self.corrections_of_pins(pinned) if live > len(pinned) else []
        return [*(Choice(entry, "pinned") for entry in pinned), *later]

    def corrections_of_pins(self, shown: Sequence[EntryVersion]) -> list[Choice]:
        """Those that are not `shown` yet, as far as the budget goes."""
        pinned, room = [entry for entry in shown if entry.pinned], self.read.budget - cost_of(shown)
        return (
            in_shares({"pinned": pinned}, room, self.corrections(pinned), shown) if room > 0 else []
        )


def weighted_inputs(agent: Agent, read: Read, inputs: Mapping[str, str]) -> WeightedTexts:
    weights = dict(read.fields) or dict.fromkeys(agent.inputs or sorted(inputs), 1.0)
    return [
        (inputs[name], weight)
        for name, weight in weights.items()
        if weight and any(map(str.isalnum, inputs.get(name, "")))
    ]
