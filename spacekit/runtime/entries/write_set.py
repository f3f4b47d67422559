"""A run's write set: each change in a transaction of its own, with its events."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property, partial
from typing import TypeVar

from spacekit.core.errors import ConflictError, RefusedError
from spacekit.runtime.bindings import Binding, Bindings, write_target
from spacekit.runtime.entries.changes import C, Change, Fact, Removal
from spacekit.runtime.entries.duplicates import same_entries
from spacekit.runtime.entries.entry import Entry, EntryVersion, entry_of, whole_id
from spacekit.runtime.entries.warnings import RunWarning
from spacekit.runtime.entries.writer import Applied, Writer, keyed_from
from spacekit.runtime.erasure_records import Erasures
from spacekit.runtime.instance import Instance
from spacekit.runtime.request import Request
from spacekit.runtime.tracing.recorder import Recorder
from spacekit.store.ledger import Ledger

T = TypeVar("T")

_MOST_PLANS = 10


class WriteSet:
    def __init__(
        self,
        instance: Instance,
        request: Request,
        bindings: Bindings,
        recorder: Recorder,
        warn: Callable[[Iterable[RunWarning]], None],
        later_erasures: Erasures | None = None,
    ) -> None:
        """`warn` gets the warnings of each commit. `Writer` explains `later_erasures`."""
        self._later_erasures = later_erasures
        self._instance, self._request, self._bindings = instance, request, bindings
        self._recorder, self._warn = recorder, warn
        self._traced_warnings: set[RunWarning] = set()
        self.rewrites: dict[str, str] = {}
        """For each text that `before_write` rewrote, what it became."""

    @cached_property
    def binding(self) -> Binding:
        name = write_target(self._request.agent)
        if error := self._bindings.failed.get(name):
            raise RefusedError(f"The memory '{name}' cannot be used: {error.message}", error.help)
        return self._bindings.bound[name]

    def keyed_from(self, prefix: str) -> list[EntryVersion]:
        with self._instance.database.read() as tx:
            return keyed_from(tx, self.binding, prefix, self._instance.now())

    def with_key(self, key: str) -> tuple[Entry, int] | None:
        """The agent's own live entry that has this key, and its version."""
        binding, now = self.binding, self._instance.now()
        with self._instance.database.read() as tx:
            found = {one.id: one for one in binding.overlays(tx, now)}
            rows = same_entries(Ledger(tx, now), found, binding.writers, key, "") if found else []
        row = next((row for row in rows if found[row.overlay].shows(row)), None)
        return (entry_of(row, found[row.overlay].address), row.version) if row else None

    def screen(self, change: C) -> C:
        """With whole ids, and as `before_write` lets it pass. Call it outside any transaction."""
        change = self._with_whole_ids(change)
        if self._instance.before_write is None:
            return change
        from spacekit.runtime.entries.before_write import WriteCheck

        memory, request = self.binding.memory, self._request
        writer = request.agent.name, request.scope_context
        passed = WriteCheck(self._instance, memory.name, memory.refused_kinds, *writer).passed(
            change
        )
        if isinstance(change, Fact) and isinstance(passed, Fact) and passed.rewritten:
            self.rewrites[change.text] = passed.text
        return passed

    def _with_whole_ids(self, change: C) -> C:
        whole = partial(whole_id, self._instance, within=self.binding.addresses)
        if isinstance(change, Removal):
            return change._replace(id=whole(change.id))
        if change.replaces:
            return change._replace(replaces=tuple(dict.fromkeys(map(whole, change.replaces))))
        return change

    def apply(self, changes: Iterable[Change], expected: Mapping[str, int] = {}) -> Applied:
        """Screen the changes, then make all of them or none. `Writer.apply` explains `expected`."""
        passed = [self.screen(change) for change in changes]
        with self.writer() as writer:
            return writer.apply(passed, expected)

    def apply_plan(self, plan: Callable[[Writer], tuple[list[Change], T]]) -> tuple[Applied, T]:
        """`apply` for changes that `plan` works out from what the overlay holds.

        The overlay is not locked while they are screened, so they are then worked out again.
        """
        passed: dict[Change, Change] = {}
        for _ in range(_MOST_PLANS):
            with self.writer() as writer:
                changes, result = plan(writer)
                if self._instance.before_write is None or passed.keys() >= set(changes):
                    return writer.apply(passed.get(one, one) for one in changes), result
            passed |= {one: self.screen(one) for one in changes if one not in passed}
        raise ConflictError("Other runs keep changing the same entries.", "Try again.")

    @contextmanager
    def writer(self) -> Iterator[Writer]:
        """For changes that have been screened. No one else can write meanwhile."""
        recorder, binding = self._recorder, self.binding
        with recorder.transaction() as tx, Ledger(tx, self._instance.now()) as ledger:
            writer = Writer(
                ledger,
                recorder,
                self._request,
                binding,
                self._traced_warnings,
                self._later_erasures,
            )
            yield writer
        self._traced_warnings.update(writer.warnings)
        self._warn(writer.warnings)
