"""Build search indexes and embeddings ahead of time, so that no request has to."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice

from spacekit.definitions.agent import Mode
from spacekit.definitions.canvas import Canvas
from spacekit.definitions.memory import Memory
from spacekit.runtime.entries.entry import version_of
from spacekit.runtime.instance import Instance, Progress
from spacekit.runtime.recall.indexing import update_index
from spacekit.runtime.recall.modes import SearchModes
from spacekit.search.passages import passages
from spacekit.store import entries, overlays, search_index
from spacekit.store.listing import Selection, overlays_of

_TEXTS_AT_ONCE = 100


def modes_of(canvas: Canvas, memory: str) -> list[Mode | None]:
    """The search mode of every agent that reads the memory."""
    reads = (agent.read_of(memory) for agent in canvas.agents.values())
    return [read.mode for read in reads if read]


def embed_entries(instance: Instance, ids: Iterable[str]) -> Iterator[int]:
    """Yields how many were embedded, step by step. No transaction stays open meanwhile."""
    from spacekit.runtime.recall.embeddings import vectors_of

    waiting = iter(ids)
    while some := list(islice(waiting, _TEXTS_AT_ONCE)):
        with instance.database.read() as tx:
            rows = entries.current(tx, some).values()
        yield vectors_of(instance, [version_of(row) for row in rows if row.live(instance.now())])[1]


class IndexAhead:
    """One call of `index`. It can be stopped at any time, and a repeat does only what is left."""

    def __init__(self, instance: Instance, progress: Progress | None) -> None:
        self._instance, self._progress = instance, progress
        self._counts = Counter(overlays=0, indexed=0, embedded=0, bytes=0)

    def run(self, wanted: Selection, embeddings: bool | None, rebuild: bool) -> dict[str, int]:
        to_embed = self._to_embed(wanted, embeddings)
        names = {name for memory in to_embed for name in memory.names}
        with self._instance.database.read() as tx:
            found = [(one.id, one.address.memory) for one in overlays_of(tx, wanted)]
        for id, memory in found:
            self._index(id, rebuild)
            if embeddings or memory in names:
                self._embed_entries(id)
        for memory_file in to_embed:
            self._embed_seed(memory_file)
        return dict(self._counts)

    def _to_embed(self, wanted: Selection, embeddings: bool | None) -> list[Memory]:
        """Unless `embeddings` says, the memories that some agent searches by meaning."""
        if embeddings is False:
            return []
        canvas = Canvas.load(self._instance.catalog)
        names = wanted.memories or canvas.memories
        memories = [one for one in canvas.memories.values() if one.name in names]
        if embeddings:
            return memories
        modes = SearchModes(self._instance)
        return [one for one in memories if modes.try_model(modes_of(canvas, one.name))]

    def _index(self, overlay: int, rebuild: bool) -> None:
        database = self._instance.database
        if rebuild:
            with database.write() as tx:
                overlays.by_id(tx, overlay, lock=True)
                search_index.drop_of_overlays(tx, [overlay])
        self._counts["indexed"] += update_index(database, overlay, self._report)
        with database.read() as tx:
            size = search_index.stored_bytes(tx, overlay)
        self._counts.update(overlays=int(size > 0), bytes=size)

    def _embed_entries(self, overlay: int) -> None:
        with self._instance.database.read() as tx:
            ids = [one.id for one in entries.listed_after(tx, overlay, None)]
        for embedded in embed_entries(self._instance, ids):
            self._counts["embedded"] += embedded
            self._report()

    def _embed_seed(self, memory: Memory) -> None:
        from spacekit.runtime.recall.embeddings import vectors_of

        waiting = iter(passages(memory))
        while some := list(islice(waiting, _TEXTS_AT_ONCE)):
            self._counts["embedded"] += vectors_of(self._instance, some)[1]
            self._report()

    def _report(self, of_this_overlay: int = 0) -> None:
        if self._progress:
            self._progress(self._counts["indexed"] + self._counts["embedded"] + of_this_overlay)
