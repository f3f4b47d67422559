"""A run's looks at the entries that it could replace: by key, and by likeness.

What is asked for is usually an entry's own key or text, and must go when that entry is erased. So
the trace has the hits, and no query.
"""

from collections.abc import Callable, Iterable

from spacekit.definitions.agent import Agent
from spacekit.errors import RefusedError, StoreError
from spacekit.runtime.entries.changes import checked_key, checked_text
from spacekit.runtime.entries.entry import Entry, EntryVersion, version_of
from spacekit.runtime.entries.warnings import RunWarning
from spacekit.runtime.entries.write_set import WriteSet
from spacekit.runtime.instance import Instance
from spacekit.runtime.recall.match import Match
from spacekit.runtime.recall.modes import Modes
from spacekit.runtime.recall.similar import similar
from spacekit.runtime.tracing.events import MemoryRecalled, TracedHit
from spacekit.runtime.tracing.recorder import Recorder
from spacekit.store import entries

_MOST_SIMILAR = 10
_MOST_HINTS = 3


class OwnEntries:
    """An agent whose write set is not in its read set sees none of them."""

    def __init__(
        self,
        instance: Instance,
        agent: Agent,
        write_set: WriteSet,
        recorder: Recorder,
        warn: Callable[[Iterable[RunWarning]], None],
    ) -> None:
        self._instance, self._agent = instance, agent
        self._write_set, self._recorder, self._warn = write_set, recorder, warn

    def with_key(self, key: object) -> Entry | None:
        agent = self._agent
        if not (checked := checked_key(key)):
            raise RefusedError("The key is empty.", "Pass the key that the entry was given.")
        if agent.write and not agent.reads_write_set:  # None would pass for "there is none".
            message = f"'{agent.write}' is not in the read set of the agent '{agent.name}'."
            raise RefusedError(message, f"Add it under `memory: read:` in {agent.path}.")
        found = self._write_set.with_key(checked) if agent.write else None
        entry, version = found or (None, 1)
        self._trace(
            "key", [TracedHit.of_entry(entry.id, version, agent.write or "")] if entry else []
        )
        return entry

    def similar(self, text: object) -> list[Match]:
        modes = Modes(self._instance, logs=False)
        matches = self._alike(modes, checked_text(text))[:_MOST_SIMILAR]
        self._trace("similar", [match.traced() for match in matches], modes.notice)
        return matches

    def similar_to(self, entry: Entry) -> list[Match]:
        """What to point out to the model that has just written `entry`.

        The write is done by now, so its reply must neither wait for a model nor fail for one.
        """
        with self._instance.database.read() as tx:
            rows = entries.current(tx, [entry.id]).values()
        modes, hints = Modes(self._instance, wait=False, logs=False), []
        for written in map(version_of, rows):
            try:
                hints = self._alike(modes, written)[:_MOST_HINTS]
            except StoreError:
                raise
            except Exception as error:  # noqa: BLE001  A caller's embedder may raise anything.
                modes.go_on_by_keyword(f"The embedder failed with {type(error).__name__}.")
                hints = self._alike(modes, written)[:_MOST_HINTS]
        if hints or modes.notice:
            self._trace("similar", [match.traced() for match in hints], modes.notice)
        return hints

    def _alike(self, modes: Modes, fact: str | EntryVersion) -> list[Match]:
        if not self._agent.reads_write_set:
            return []
        return similar(modes, self._agent, self._write_set.binding, fact)

    def _trace(self, mode: str, hits: list[TracedHit], notice: str | None = None) -> None:
        self._recorder.record(MemoryRecalled(None, self._agent.write, mode, hits, notice=notice))
        self._warn([RunWarning(notice)] if notice else [])
