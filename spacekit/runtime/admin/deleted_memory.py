"""What becomes of a memory's entries when its file is deleted."""

import shlex
from collections import Counter
from collections.abc import Sequence

from spacekit.errors import SpacekitError
from spacekit.runtime.admin.erase import Erasure, Filters
from spacekit.runtime.instance import Instance
from spacekit.runtime.ownership import of_other_spaces
from spacekit.store.listing import Selection, instances, overlays_of
from spacekit.text import count


class DeletedMemory:
    def __init__(self, instance: Instance, actor: str | None = None) -> None:
        self._instance, self._actor = instance, actor

    def erase(self, memory: str) -> None:
        if not self._instance.database.is_new():
            Erasure(self._instance, Filters(memory=memory)).run(self._actor)

    def notes(self, names: Sequence[str]) -> tuple[str, ...]:
        try:
            live = self._live_entries(names)
        except SpacekitError as error:
            return (f"Any entries of '{names[0]}' stay in the store. {error.message}",)
        return tuple(
            f"The instance '{instance}' still has {count(number, 'entry', 'entries')} of '{name}', "
            "which a new file of that name would get back. To erase them, run `spacekit store "
            f"erase --memory {shlex.quote(name)} --instance {shlex.quote(instance)}`."
            for (instance, name), number in live.items()
            if number
        )

    def _live_entries(self, names: Sequence[str]) -> Counter[tuple[str, str]]:
        """By instance and name."""
        live, database = Counter[tuple[str, str]](), self._instance.database
        if database.is_new():
            return live
        with database.read() as tx:
            closed = of_other_spaces(tx, self._instance.space)
            for instance in (name for name in instances(tx) if name not in closed):
                for overlay in overlays_of(tx, Selection(instance, tuple(names))):
                    overlay.count_to(tx, self._instance.now())
                    live[instance, overlay.address.memory] += overlay.live
        return live
