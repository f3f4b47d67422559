"""Build search indexes and embeddings ahead of time, so that no request has to."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

from spacekit.definitions.canvas import Canvas
from spacekit.definitions.memory import Memory
from spacekit.runtime.entries.entry import version_of
from spacekit.runtime.instance import Instance, Progress
from spacekit.runtime.recall.indexing import update_index
from spacekit.runtime.recall.snapshot import Item
from spacekit.search.passages import passages
from spacekit.store import entries, overlays, segments
from spacekit.store.listing import Selection, overlays_of

_TEXTS_AT_ONCE = 100


class IndexAhead:
    """It can be stopped at any time, and a second run does only what is left."""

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
                self._embed(self._live_entries(id))
        for memory_file in to_embed:
            self._embed(iter(passages(memory_file)))
        return dict(self._counts)

    def _to_embed(self, wanted: Selection, embeddings: bool | None) -> list[Memory]:
        """Unless `embeddings` says, the memories that some agent searches by meaning."""
        if embeddings is False:
            return []
        canvas = Canvas.load(self._instance.catalog)
        reads = (read for agent in canvas.agents.values() for read in agent.reads)
        by_meaning = {read.name for read in reads if read.mode != "keyword"}
        return [
            memory
            for name, memory in canvas.memories.items()
            if (embeddings or name in by_meaning) and name in (wanted.memories or [name])
        ]

    def _index(self, overlay: int, rebuild: bool) -> None:
        database = self._instance.database
        if rebuild:
            with database.write() as tx:
                overlays.by_id(tx, overlay, lock=True)
                segments.drop_of_overlays(tx, [overlay])
        self._counts["indexed"] += update_index(database, overlay, self._report)
        with database.read() as tx:
            size = segments.stored_bytes(tx, overlay)
        self._counts.update(overlays=int(size > 0), bytes=size)

    def _live_entries(self, overlay: int) -> Iterator[Item]:
        """No transaction stays open while the model works."""
        database = self._instance.database
        with database.read() as tx:
            ids = iter([one.id for one in entries.listed_after(tx, overlay, None)])
        while some := list(islice(ids, _TEXTS_AT_ONCE)):
            with database.read() as tx:
                rows = entries.current(tx, some).values()
            yield from (version_of(row) for row in rows if row.live(self._instance.now()))

    def _embed(self, items: Iterator[Item]) -> None:
        from spacekit.runtime.recall.embeddings import vectors_of

        some: Sequence[Item]
        while some := list(islice(items, _TEXTS_AT_ONCE)):
            self._counts["embedded"] += vectors_of(self._instance, some)[1]
            self._report()

    def _report(self, of_this_overlay: int = 0) -> None:
        if self._progress:
            self._progress(self._counts["indexed"] + self._counts["embedded"] + of_this_overlay)
