"""A run's changes to its write set, each with its event and its warnings."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from spacekit.errors import RefusedError
from spacekit.runtime.bindings import Binding
from spacekit.runtime.entries.entry import Entry, entry_of
from spacekit.runtime.entries.writer import Fact, Outcome, Provenance, Remembered, Writer, new_row
from spacekit.runtime.instance import Instance
from spacekit.runtime.prompt import rendering as prompt
from spacekit.runtime.request import Request
from spacekit.runtime.tracing.recorder import NewEvent, Recorder
from spacekit.store.ledger import Ledger, append_if_unchanged
from spacekit.store.overlays import Overlay
from spacekit.store.rows import Row
from spacekit.text import canonical_json


class WriteSet:
    def __init__(
        self,
        instance: Instance,
        request: Request,
        binding: Binding,
        recorder: Recorder,
        seen: Overlay | None = None,
    ) -> None:
        """`seen` is the overlay as the run's prompt read it."""
        self._seen = seen
        self._traced: set[str] = set()
        """A warning is traced with the first write that causes it, and returned with each."""
        self._instance, self._binding, self._recorder = instance, binding, recorder
        self._memory = binding.memory
        self._read = request.agent.read_of(binding.memory.name)
        self._sharing = _sharing_warning(binding, request)
        context = canonical_json(request.scope_context)
        self._provenance = Provenance(
            recorder.run.id,
            request.agent.digest,
            request.origin.commit,
            context,
            recorder.run.actor,
        )

    @contextmanager
    def writer(self) -> Iterator[Writer]:
        """One transaction, in which no one else can change the overlay."""
        self._seen, traced = None, set(self._traced)
        try:
            with self._recorder.transaction() as tx, Ledger(tx, self._instance.now()) as ledger:
                writer = self.writer_on(ledger)
                yield writer
        except BaseException:
            self._traced = traced
            raise
        self._seen = next(iter(writer.overlays.values()))

    def writer_on(self, ledger: Ledger) -> Writer:
        return Writer(ledger, self._binding, self._provenance)

    def remember_one(self, fact: Fact) -> Remembered:
        if result := self._add_at_once(fact):
            return result
        with self.writer() as writer:
            return self.remember(writer, fact)

    def remember(self, writer: Writer, fact: Fact) -> Remembered:
        if twin := writer.twin(fact):
            self.forget(writer, twin)
        row, outcome = writer.remember(fact)
        warnings = self._warnings(writer.overlays.values(), fact)
        self._recorder.add(*self._event(row, outcome, warnings))
        self._traced.update(warnings)
        return Remembered(writer.entry(row), outcome, tuple(warnings))

    def _add_at_once(self, fact: Fact) -> Remembered | None:
        """The usual case in one step: a new fact, in an overlay that is as the run last saw it."""
        binding, overlay, self._seen = self._binding, self._seen, None
        plain = len(binding.addresses) == len(binding.writers) == 1 and not binding.notebook
        if not (overlay and plain) or fact.replaces or overlay.live >= self._memory.max_entries:
            return None
        row = new_row(binding, self._provenance, overlay.id, self._instance.now(), fact)
        row, update, insert = append_if_unchanged(overlay, row)
        warnings = self._warnings([overlay], fact)
        if not self._recorder.write_if(update, insert, self._event(row, "added", warnings)):
            return None
        self._seen = overlay
        self._traced.update(warnings)
        return Remembered(entry_of(row, overlay.address), "added", tuple(warnings))

    def _event(self, row: Row, outcome: Outcome, warnings: list[str]) -> NewEvent:
        fields = {
            "memory": self._memory.name,
            "entry": row.id,
            "outcome": outcome,
            "warnings": [warning for warning in warnings if warning not in self._traced],
        }
        return (
            "memory.remembered",
            fields,
            f'{{"version":{row.version}}}',
            {"text": row.text, "key": row.key},
        )

    def forget(self, writer: Writer, row: Row) -> Entry:
        writer.forget(row)
        self._recorder.add("memory.forgotten", {"memory": self._memory.name, "entry": row.id})
        return writer.entry(row)

    def _warnings(self, overlays: Iterable[Overlay], fact: Fact) -> list[str]:
        read, live, cost = self._read, 0, 0
        for overlay in overlays:
            live, cost = live + overlay.live, cost + prompt.cost(overlay.characters, overlay.live)
        if not read or read.load != "full" or cost <= read.budget:
            return [*self._sharing]
        if len(fact.text) > read.budget:
            lost = "this entry alone is longer, so no entries will be shown"
        elif live > 1:
            lost = "the oldest entries are left out"
        else:
            return [*self._sharing]
        return [
            *self._sharing,
            f"The entries of '{read.name}' are past the prompt's budget of {read.budget:,} "
            f"characters: {lost}. They stay stored.",
        ]


def _sharing_warning(binding: Binding, request: Request) -> list[str]:
    memory = binding.memory
    if memory.scope is not None or not request.context or binding.notebook:
        return []
    return [
        f"The memory '{memory.name}' has no scope, so all callers share its entries, whatever "
        f"their context. In {memory.path}, set `scope: {next(iter(request.context))}` "
        "to keep them apart, or `scope: []` if sharing is meant."
    ]


@contextmanager
def numbered(number: int) -> Iterator[None]:
    """Say which item of a batch was refused."""
    try:
        yield
    except RefusedError as error:
        message = f"Nothing was remembered, because of item {number}. {error.message}"
        refusal = RefusedError(message, error.help)
        refusal.item = number
        raise refusal from None
