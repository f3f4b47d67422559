"""Apply one answer of a model to the write set, so that no change of it undoes another."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from spacekit.core import personal_data
from spacekit.core.as_json import AsJson
from spacekit.core.errors import ErasedError, RefusedError
from spacekit.core.text import one_line, shortened, storable
from spacekit.definitions.agent import Agent
from spacekit.runtime.entries.before_write import HookFailedError
from spacekit.runtime.entries.changes import Fact, Removal, checked_fact
from spacekit.runtime.entries.entry import Entry, EntryVersion
from spacekit.runtime.entries.write_set import WriteSet
from spacekit.runtime.entries.writer import Writer
from spacekit.runtime.erasure_records import Erasures
from spacekit.runtime.learning.messages import Turn
from spacekit.runtime.learning.question import Decisions, FactToKeep
from spacekit.runtime.tools.arguments import is_blank
from spacekit.runtime.tracing.events import MemoryRefused
from spacekit.runtime.tracing.recorder import Recorder


@dataclass
class Learned(AsJson):
    """What `learn` did."""

    added: list[Entry] = field(default_factory=list)
    replaced: list[Entry] = field(default_factory=list)
    duplicates: list[Entry] = field(default_factory=list)
    """The entries that the model said again, or that the same call has written before."""
    forgotten: list[Entry] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)
    """Each change that broke a rule and was left out, with the reason."""
    failures: list[str] = field(default_factory=list)
    """Which messages nothing was learned from, and why. It is safe to hand them over again."""
    input_tokens: int = 0
    output_tokens: int = 0
    held: list[Entry] = field(default_factory=list)
    """The changes that wait for a person. Each `id` names a proposal."""


class Applier:
    def __init__(
        self,
        agent: Agent,
        write_set: WriteSet,
        recorder: Recorder,
        shown: Mapping[str, EntryVersion],
        result: Learned,
    ) -> None:
        """`shown` has the entries that the model saw, by id."""
        self._agent, self._write_set, self._recorder = agent, write_set, recorder
        self._shown, self._result = shown, result
        self._written: set[str] = set()
        """The ids that this answer has written or merged away so far."""
        self._facts: list[Fact] = []
        self._removals: list[Removal] = []
        self._refusals: list[tuple[str, str]] = []
        self._refused_a_fact = self._held_a_fact = False
        self.may_pass_later = False
        """Whether a change was refused only because `before_write` failed."""

    def screen(
        self, answer: Decisions, turn_of: Callable[[int | None], Turn], erasures: Erasures
    ) -> None:
        """The first step, outside any transaction: keep the changes that `before_write` passes."""
        for given in answer.remember or ():
            with self._noting_refusal_of_fact(given.text):
                fact = self._write_set.screen(self._dated(_checked(given), turn_of(given.message)))
                self._refuse_if_erased(fact, erasures)
                self._facts.append(fact)
        for id in answer.forget or ():
            with self._noting_refusal(f"To forget entry {id}"):
                if "forget" not in self._agent.tools:
                    raise RefusedError(f"The agent '{self._agent.name}' is not granted `forget`.")
                if turn_of(None).ended_before(self._shown[id].stated):
                    raise RefusedError("It was stated after these messages.")
                self._removals.append(self._write_set.screen(Removal(id)))

    def _dated(self, fact: Fact, turn: Turn) -> Fact:
        """What was said earlier replaces nothing that was stated since."""
        corrected = (self._shown[id] for id in fact.replaces if self._shown[id].text != fact.text)
        if newer := [entry.id for entry in corrected if turn.ended_before(entry.stated)]:
            reason = "It was stated after the message, so the fact was kept beside it."
            self._refusals += [(f"To replace entry {id}", reason) for id in newer]
            rest = tuple(id for id in fact.replaces if id not in newer)
            fact = fact._replace(replaces=rest, key=None)
        return fact._replace(stated=turn.start, stated_until=turn.end)

    def _refuse_if_erased(self, fact: Fact, erasures: Erasures) -> None:
        """An application may send a whole thread again after its user has deleted a fact."""
        if fact.stated is None:
            return
        said = [(fact.key, fact.text), (None, fact.text)]
        places, context = self._write_set.binding.places(), self._recorder.run.context
        covering = erasures.of_write(places, context, fact.stated, said)
        if not all(record.target.is_everything for record in covering):
            raise RefusedError("It was said before an erasure that covers it.")

    def apply(self, writer: Writer, answer: Decisions, read_at: int) -> None:
        """Raises a ConflictError, before any change, if an entry is no longer as it was read."""
        named = answer.named_ids()
        keys = [fact.key.strip() for fact in answer.remember or () if fact.key]
        for keyed in filter(None, map(writer.with_key, filter(storable, keys))):
            if keyed.id in self._shown or keyed.written > read_at:
                named.append(keyed.id)
        writer.apply([], {id: self._shown[id].version if id in self._shown else 0 for id in named})
        for fact in self._facts:
            with self._noting_refusal_of_fact(fact.text):
                self._remember(writer, fact)
        for removal in self._removals:
            with self._noting_refusal(f"To forget entry {removal.id}"):
                if removal.id not in self._written:  # Else what was to go has been replaced.
                    self._forget(writer, removal)
        for change, reason in self._refusals:
            self._result.refused.append(f"{change}: {reason}")
            self._recorder.add(MemoryRefused(self._agent.write, self._redact(reason)))

    def _remember(self, writer: Writer, fact: Fact) -> None:
        """A fact that would overwrite one which the model did not mean is added beside it."""
        fact = fact._replace(replaces=tuple(id for id in fact.replaces if id not in self._written))
        keyed = writer.with_key(fact.key) if fact.key else None
        if keyed and keyed.text != fact.text:
            unseen = keyed.id not in self._shown and self._agent.reads_write_set
            if unseen or keyed.id in self._written:
                why = "was just written" if keyed.id in self._written else "was not shown"
                self._note_key_left_with(keyed.id, why)
                fact = fact._replace(key=None)
        [remembered] = writer.apply([fact]).remembered
        if remembered.outcome == "superseded":
            raise RefusedError("The entry with its key was stated later, so it went to history.")
        if keyed and fact.key and remembered.entry.key != fact.key:
            self._note_key_left_with(keyed.id, "is pinned")
        self._written.update([remembered.entry.id, *fact.replaces])
        self._held_a_fact |= remembered.entry.held
        result = self._result
        lists = {"added": result.added, "replaced": result.replaced, "duplicate": result.duplicates}
        lists.get(remembered.outcome, result.held).append(remembered.entry)

    def _note_key_left_with(self, id: str, why: str) -> None:
        reason = f"That entry {why}, so the fact was kept without the key."
        self._refusals.append((f"To replace entry {id} by its key", reason))

    def _forget(self, writer: Writer, removal: Removal) -> None:
        successor = "A fact that may have been meant to take its place"
        if self._refused_a_fact:
            raise RefusedError(f"{successor} was refused.")
        if self._held_a_fact:
            removal = removal._replace(hold=removal.hold or f"{successor} waits too.")
        [entry] = writer.apply([removal]).removed
        (self._result.held if entry.held else self._result.forgotten).append(entry)

    @contextmanager
    def _noting_refusal(self, change: str) -> Iterator[None]:
        try:
            yield
        except ErasedError:
            raise
        except RefusedError as error:
            self._note_refusal(change, error)

    @contextmanager
    def _noting_refusal_of_fact(self, text: str) -> Iterator[None]:
        try:
            yield
        except ErasedError:
            raise
        except RefusedError as error:
            self._refused_a_fact, quoted = True, one_line(shortened(self._redact(text), 80))
            self._note_refusal(f'To remember "{quoted}"', error)

    def _note_refusal(self, change: str, error: RefusedError) -> None:
        self._refusals.append((change, error.message))
        self.may_pass_later |= isinstance(error, HookFailedError)

    def _redact(self, text: str) -> str:
        return personal_data.redact(text, self._write_set.binding.memory.refused_kinds)


def _checked(fact: FactToKeep) -> Fact:
    """A model fills in false and 0 for "none", so those take no pin away and set no retention."""
    key = None if is_blank("key", fact.key) else fact.key
    days = fact.retention_days or None
    ids, pin = fact.replaced_ids(), fact.pin or None
    return checked_fact(fact.text, key, ids, pin, retention_days=days)._replace(by_model=True)
