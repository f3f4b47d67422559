"""A run's changes to its write set, each with its event and its warnings."""

from collections.abc import Iterator
from contextlib import contextmanager

from spacekit.errors import RefusedError
from spacekit.runtime import prompt
from spacekit.runtime.bindings import Binding
from spacekit.runtime.entry import Entry
from spacekit.runtime.instance import Instance
from spacekit.runtime.recorder import Recorder
from spacekit.runtime.request import Request
from spacekit.runtime.writing import Fact, Provenance, Remembered, Writer
from spacekit.store.ledger import Ledger
from spacekit.store.rows import Row
from spacekit.text import canonical_json


class WriteSet:
    def __init__(
        self, instance: Instance, request: Request, binding: Binding, recorder: Recorder
    ) -> None:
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
        with self._recorder.transaction() as tx, Ledger(tx, self._instance.now()) as ledger:
            yield Writer(ledger, self._binding, self._provenance)

    def remember(self, writer: Writer, fact: Fact) -> Remembered:
        if twin := writer.twin(fact):
            self.forget(writer, twin)
        row, outcome = writer.remember(fact)
        warnings = self._sharing + self._budget_warning(writer, fact)
        self._recorder.add(
            "memory.remembered",
            {
                "memory": self._memory.name,
                "entry": row.id,
                "outcome": outcome,
                "warnings": warnings,
            },
            {"version": row.version},
            {"text": row.text, "key": row.key},
        )
        return Remembered(writer.entry(row), outcome, tuple(warnings))

    def forget(self, writer: Writer, row: Row) -> Entry:
        writer.forget(row)
        self._recorder.add("memory.forgotten", {"memory": self._memory.name, "entry": row.id})
        return writer.entry(row)

    def _budget_warning(self, writer: Writer, fact: Fact) -> list[str]:
        read = self._read
        if not read or read.load != "full":
            return []
        if len(fact.text) > read.budget:
            lost = "this entry alone is longer, so no entries will be shown"
        elif writer.live > 1 and prompt.cost(writer.characters, writer.live) > read.budget:
            lost = "the oldest entries are left out"
        else:
            return []
        return [
            f"The entries of '{read.name}' are past the prompt's budget of {read.budget:,} "
            f"characters: {lost}. They stay stored."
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
