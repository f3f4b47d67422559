"""A run's write set: each change in a transaction of its own, with its events."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property

from spacekit.errors import RefusedError
from spacekit.runtime.bindings import Binding, Bindings, write_target
from spacekit.runtime.entries.changes import Fact, Removal
from spacekit.runtime.entries.duplicates import same_entries
from spacekit.runtime.entries.entry import Entry, EntryVersion, entry_of
from spacekit.runtime.entries.warnings import RunWarning
from spacekit.runtime.entries.writer import Applied, Writer, keyed_from
from spacekit.runtime.instance import Instance
from spacekit.runtime.request import Request
from spacekit.runtime.tracing.recorder import Recorder
from spacekit.store import overlays
from spacekit.store.ledger import Ledger


class WriteSet:
    def __init__(
        self,
        instance: Instance,
        request: Request,
        bindings: Bindings,
        recorder: Recorder,
        warn: Callable[[Iterable[RunWarning]], None],
    ) -> None:
        """`warn` gets the warnings of each commit."""
        self._instance, self._request, self._bindings = instance, request, bindings
        self._recorder, self._warn = recorder, warn
        self._traced_warnings: set[RunWarning] = set()

    @cached_property
    def binding(self) -> Binding:
        name = write_target(self._request.agent)
        if error := self._bindings.failed.get(name):
            raise RefusedError(f"The memory '{name}' cannot be used: {error.message}", error.help)
        return self._bindings.bound[name]

    def keyed_from(self, prefix: str) -> list[EntryVersion]:
        with self._instance.database.read() as tx:
            return keyed_from(tx, self.binding, prefix, self._instance.now())

    def with_key(self, key: str) -> Entry | None:
        """The agent's own live entry that has this key."""
        binding, now = self.binding, self._instance.now()
        with self._instance.database.read() as tx:
            found = {one.id: one.address for one in overlays.find(tx, binding.addresses)}
            rows = same_entries(Ledger(tx, now), found, binding.writers, key, "") if found else []
        row = next((row for row in rows if row.live(now)), None)
        return entry_of(row, found[row.overlay]) if row else None

    def apply(self, changes: Iterable[Fact | Removal], expected: Mapping[str, int] = {}) -> Applied:
        """Make all of the changes or none. `Writer.apply` explains `expected`."""
        with self.writer() as writer:
            return writer.apply(changes, expected)

    @contextmanager
    def writer(self) -> Iterator[Writer]:
        """For changes that depend on what the overlay holds: no one else can write meanwhile."""
        recorder, binding = self._recorder, self.binding
        with recorder.transaction() as tx, Ledger(tx, self._instance.now()) as ledger:
            writer = Writer(ledger, recorder, self._request, binding, self._traced_warnings)
            yield writer
        self._traced_warnings.update(writer.warnings)
        self._warn(writer.warnings)
