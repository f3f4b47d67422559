"""One call of `compact`: plan each group, then change each in a transaction of its own."""

import time
from collections.abc import Iterable
from typing import TYPE_CHECKING

from spacekit.definitions.memory import Memory
from spacekit.definitions.sources.source import NoFiles
from spacekit.errors import BadAnswerError, ModelError, RefusedError
from spacekit.runtime.admin import listing
from spacekit.runtime.admin.compaction.applying import Planned, carry_out
from spacekit.runtime.admin.compaction.by_model import ModelPlanner
from spacekit.runtime.admin.compaction.groups import Group, Grouper
from spacekit.runtime.admin.compaction.result import Compacted
from spacekit.runtime.admin.compaction.steps import Step, merges_of_copies, same_wording
from spacekit.runtime.input_checks import checked_name
from spacekit.runtime.instance import Instance, log
from spacekit.runtime.renames import Renames
from spacekit.runtime.tracing import events
from spacekit.runtime.tracing.recorder import Recorder
from spacekit.store import traces
from spacekit.store.database import PAUSE_FOR_WRITERS
from spacekit.store.ledger import Ledger
from spacekit.text import count, listed, one_line

if TYPE_CHECKING:
    from spacekit.models.asking import Asker

_GROUPS_BETWEEN_PAUSES = 20


class Compaction:
    def __init__(
        self,
        instance: Instance,
        memory: str,
        context: listing.Context,
        ignore: Iterable[str] | str,
        asker: "Asker | None",
    ) -> None:
        self._instance, self._asker = instance, asker
        self._wanted = listing.selection(instance, memory, None, context)
        if not self._wanted.memories:
            raise RefusedError("compact needs a memory.", "Pass its name.")
        keys = [ignore] if isinstance(ignore, str) else ignore
        ignored = {checked_name("A key to ignore", key) for key in keys}
        self._renames = Renames(instance.catalog)
        self._grouper = Grouper(instance, self._renames, self._wanted, ignored)
        self._planned: list[Planned] = []
        self.result = Compacted(self._wanted.memories[0], dry_run=True)

    def plan(self) -> None:
        """It writes nothing, and holds no transaction while a model is asked."""
        instance, result, asker, planner = self._instance, self.result, self._asker, None
        if asker:
            planner = ModelPlanner(instance, asker, result.memory, self._memory_for_model())
        unmerged, model_is_gone = 0, False
        for group in self._grouper.groups():
            result.before += len(group.rows)
            if model_is_gone:
                continue
            sets_of_copies = same_wording(group.rows)
            steps = list(merges_of_copies(sets_of_copies))
            unmerged += sum(len(copies) - 1 for copies in sets_of_copies)
            unmerged -= sum(len(step.rows) - 1 for step in steps)
            try:
                if planner:
                    steps = planner.steps(group.rows, steps, self._grouper.by_context)
                self._add(group, steps)
            except BadAnswerError as error:
                self._fail(f"{_left(group.rows[0].id)} {error}")
            except ModelError as error:  # The other groups would wait and fail alike.
                self._fail(f"The compaction stopped at entry {group.rows[0].id}. {error}")
                model_is_gone = True
        if not result.before:
            instance.catalog.memory(result.memory)  # Raises for a name that means nothing.
        if planner and asker:
            result.refused = planner.refused
            result.input_tokens, result.output_tokens = asker.input_tokens, asker.output_tokens
        self._add_warnings(unmerged)

    def apply(self, actor: str) -> None:
        """All groups' changes are one action, which `undo` takes back."""
        instance, result = self._instance, self.result
        result.dry_run, result.changes = False, []
        if not (self._planned or self._asker):
            return
        recorder, status = Recorder(instance, actor=actor), "failed"
        try:
            for number, planned in enumerate(self._planned, 1):
                try:
                    with recorder.transaction() as tx, Ledger(tx, instance.now()) as ledger:
                        carry_out(ledger, recorder, planned, self._renames.memory(result.memory))
                except RefusedError as error:
                    self._fail(f"{_left(planned.steps[0].rows[0].id)} {error}")
                else:
                    result.changes += planned.changes()
                    result.run = recorder.run.id
                if not number % _GROUPS_BETWEEN_PAUSES:
                    time.sleep(PAUSE_FOR_WRITERS)
            status = "ok"
        finally:  # What an interrupted job has changed stays, and can be undone.
            counts = result.before, result.after, len(result.failures)
            model = self._asker.name if self._asker else None
            used = model, result.input_tokens, result.output_tokens
            with recorder.transaction() as tx:
                if result.refused:  # The reasons may quote an entry, and no action's trace does.
                    some = count(len(result.refused), "change")
                    reason = f"A rule or before_write refused {some} that the model asked for."
                    recorder.add(events.MemoryRefused(result.memory, reason))
                recorder.add(events.StoreCompacted(result.memory, *counts, *used))
                traces.finish_run(tx, recorder.run.id, instance.now(), status)

    def _memory_for_model(self) -> Memory | None:
        """Raises unless its `review` and `refuse` are known. A file that is gone has neither."""
        catalog = self._instance.catalog
        if isinstance(catalog.source, NoFiles):
            message = "To compact with a model takes the Space's files, for the memory's rules."
            raise RefusedError(message, "Pass --space.")
        parsed = catalog.parse_memory(self.result.memory)
        return parsed.value() if parsed else self._renames.memory(self.result.memory)

    def _add(self, group: Group, steps: list[Step]) -> None:
        if steps:
            self._planned.append(planned := Planned(group.addresses, group.writers, steps))
            self.result.changes += planned.changes()

    def _fail(self, failure: str) -> None:
        self.result.failures.append(failure)
        log.warning("%s", one_line(failure))

    def _add_warnings(self, unmerged: int) -> None:
        warnings, grouper = self.result.warnings, self._grouper
        if keys := sorted(grouper.dividing_keys if self._asker else grouper.keys_dividing_copies):
            warnings.append(
                f"Some entries stay apart because their contexts differ in: {listed(keys)}. If a "
                "key does not tell people apart, pass it to --ignore."
            )
        if unmerged:
            warnings.append(
                f"{count(unmerged, 'copy stays', 'copies stay')} apart, since a merge would lose "
                "metadata."
            )
        for warning in warnings:
            log.warning("%s", one_line(warning))


def _left(id: str) -> str:
    return f"Entry {id} and the others of its writer and context were left as they are."
