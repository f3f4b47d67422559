"""Apply one answer of a model to the write set, so that no change of it undoes another."""

from collections.abc import Mapping

from spacekit.credentials import redact
from spacekit.definitions.agent import Agent
from spacekit.errors import RefusedError
from spacekit.runtime.entries.changes import Fact, Removal, checked_fact
from spacekit.runtime.entries.writer import Writer
from spacekit.runtime.learning.question import Decisions, FactToKeep
from spacekit.runtime.learning.result import Learned
from spacekit.runtime.tools.arguments import is_blank
from spacekit.runtime.tracing.events import MemoryRefused
from spacekit.runtime.tracing.recorder import Recorder
from spacekit.text import one_line, shortened, storable


class Applier:
    def __init__(
        self,
        agent: Agent,
        writer: Writer,
        recorder: Recorder,
        shown: Mapping[str, int],
        result: Learned,
    ) -> None:
        """`shown` has the version of each entry that the model saw."""
        self._agent, self._writer, self._recorder = agent, writer, recorder
        self._shown, self._result = shown, result
        self._written: set[str] = set()
        """The ids that this answer has written or merged away so far."""
        self._refused_a_fact = False

    def apply(self, answer: Decisions, read_at: int) -> None:
        """Raises a ConflictError, before any change, if an entry is no longer as it was read."""
        named = answer.named_ids()
        keys = [fact.key.strip() for fact in answer.remember or () if fact.key]
        for holder in filter(None, map(self._writer.with_key, filter(storable, keys))):
            if holder.id in self._shown or holder.written > read_at:
                named.append(holder.id)
        self._writer.apply([], {id: self._shown.get(id, 0) for id in named})
        for fact in answer.remember or ():
            try:
                self._remember(_checked(fact))
            except RefusedError as error:
                self._refused_a_fact = True
                quoted = one_line(shortened(redact(fact.text), 80))
                self._refuse(f'To remember "{quoted}"', error.message)
        for id in answer.forget or ():
            try:
                if id not in self._written:  # What the model meant to forget has been replaced.
                    self._forget(id)
            except RefusedError as error:
                self._refuse(f"To forget entry {id}", error.message)

    def _remember(self, fact: Fact) -> None:
        """A fact that would overwrite one which the model did not mean is added beside it."""
        fact = fact._replace(replaces=tuple(id for id in fact.replaces if id not in self._written))
        holder = self._writer.with_key(fact.key) if fact.key else None
        if holder and holder.text != fact.text:
            unseen = holder.id not in self._shown and self._agent.reads_write_set
            if unseen or holder.id in self._written:
                why = "was just written" if holder.id in self._written else "was not shown"
                reason = f"That entry {why}, so the fact was kept without the key."
                self._refuse(f"To replace entry {holder.id} by its key", reason)
                fact = fact._replace(key=None)
        [remembered] = self._writer.apply([fact]).remembered
        self._written.update([remembered.entry.id, *fact.replaces])
        result = self._result
        lists = {"added": result.added, "replaced": result.replaced, "duplicate": result.duplicates}
        lists[remembered.outcome].append(remembered.entry)

    def _forget(self, id: str) -> None:
        if "forget" not in self._agent.tools:
            raise RefusedError(f"The agent '{self._agent.name}' is not granted `forget`.")
        if self._refused_a_fact:
            raise RefusedError("A fact that may have been meant to take its place was refused.")
        self._result.forgotten += self._writer.apply([Removal(id)]).removed

    def _refuse(self, change: str, reason: str) -> None:
        self._result.refused.append(f"{change}: {reason}")
        self._recorder.add(MemoryRefused(self._agent.write, reason))


def _checked(fact: FactToKeep) -> Fact:
    """A model fills in false and 0 for "none", so those take no pin away and set no retention."""
    key = None if is_blank("key", fact.key) else fact.key
    days = fact.retention_days or None
    return checked_fact(fact.text, key, fact.replaced_ids(), fact.pin or None, retention_days=days)
