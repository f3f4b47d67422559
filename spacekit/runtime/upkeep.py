"""Look after an instance's runtime memory: `space.store`."""

from collections.abc import Mapping

from spacekit.definitions.catalog import given_name
from spacekit.definitions.names import AGENT, MEMORY
from spacekit.runtime.context import checked_filter, checked_page
from spacekit.runtime.entry import Entry, entry_of
from spacekit.runtime.instance import Instance
from spacekit.store import listing


class Upkeep:
    def __init__(self, instance: Instance) -> None:
        self._instance = instance

    def entries(
        self,
        *,
        memory: str | None = None,
        agent: str | None = None,
        context: Mapping[str, object] | None = None,
        limit: int = 100,
        offset: int = 0,
    ) -> list[Entry]:
        """Live entries that match every given filter, newest first."""
        instance = self._instance
        wanted = listing.EntryFilter(
            memories=self._names_of(memory) if memory else (),
            agent=given_name(AGENT, agent) if agent else None,
            scope=checked_filter(context),
            live_at=instance.now(),
        )
        with instance.database.read() as tx:
            found = listing.page(tx, instance.name, wanted, *checked_page(limit, offset))
        return [entry_of(row, address) for row, address in found]

    def _names_of(self, memory: str) -> tuple[str, ...]:
        """A memory's name and earlier names. Its file may be gone while its entries are not."""
        name = given_name(MEMORY, memory)
        parsed = self._instance.catalog.parse_memory(name)
        return (name, *(parsed.draft.renamed_from if parsed and parsed.draft else ()))
