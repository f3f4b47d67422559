"""One call of `learn`. For each piece of the conversation: read, ask the model, then write."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from spacekit.credentials import redact
from spacekit.definitions.agent import Agent
from spacekit.errors import BadAnswerError, ModelError, RefusedError, SpacekitError
from spacekit.runtime.entries.answers import check_ids
from spacekit.runtime.entries.changes import Fact, Removal, checked_fact
from spacekit.runtime.entries.entry import Entry, EntryVersion
from spacekit.runtime.entries.write_set import WriteSet
from spacekit.runtime.entries.writer import ConflictError, Writer
from spacekit.runtime.instance import Instance
from spacekit.runtime.learning import question
from spacekit.runtime.learning.messages import Said
from spacekit.runtime.learning.question import Decisions, FactToKeep
from spacekit.runtime.prompt.auto import Candidates, matching_entries
from spacekit.runtime.prompt.budget import oldest_first
from spacekit.runtime.recall.similar import own_entries
from spacekit.runtime.tools.arguments import is_blank
from spacekit.runtime.tracing.events import MemoryLearned, MemoryRecalled, MemoryRefused, TracedHit
from spacekit.runtime.tracing.recorder import Recorder
from spacekit.store import overlays
from spacekit.text import one_line, shortened, storable

if TYPE_CHECKING:
    from spacekit.models.asking import Asker

_ENTRY_BUDGET = 20_000
"""The characters of entries that one request shows. They are chosen as by `load: auto`."""


@dataclass
class Learned:
    """What `learn` did."""

    added: list[Entry] = field(default_factory=list)
    replaced: list[Entry] = field(default_factory=list)
    duplicates: list[Entry] = field(default_factory=list)
    """The entries that the model said again. They were renewed."""
    forgotten: list[Entry] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)
    """Each change that broke a rule and was left out, with the reason."""
    failures: list[str] = field(default_factory=list)
    """Which messages nothing was learned from, and why. It is safe to hand them over again."""
    input_tokens: int = 0
    output_tokens: int = 0

    def as_dict(self) -> dict[str, Any]:
        kinds = "added", "replaced", "duplicates", "forgotten"
        return vars(self) | {k: [entry.as_dict() for entry in vars(self)[k]] for k in kinds}


class Learner:
    def __init__(
        self,
        instance: Instance,
        agent: Agent,
        write_set: WriteSet,
        recorder: Recorder,
        alone: Callable[[], AbstractContextManager[None]],
    ) -> None:
        """`alone` gives the run to one step. It is not held while the model thinks."""
        self._instance, self._agent, self._write_set = instance, agent, write_set
        self._recorder, self._alone = recorder, alone
        self._binding, self._result = write_set.binding, Learned()
        self._memory = self._binding.memory.name
        if "remember" not in agent.tools:
            message = f"The agent '{agent.name}' is not granted `remember`, which `learn` needs."
            raise RefusedError(message, f"Add it under `memory: tools:` in {agent.path}.")

    def learn(self, pieces: Sequence[Sequence[Said]], asker: "Asker") -> Learned:
        result = self._result
        for number, piece in enumerate(pieces):
            try:
                self._learn_from(piece, pieces[number - 1][-1] if number else None, asker)
            except (BadAnswerError, ConflictError) as error:
                self._fail(piece[0], piece[-1], error)
            except ModelError as error:  # The other pieces would wait and fail alike.
                self._fail(piece[0], pieces[-1][-1], error)
                break
        result.input_tokens, result.output_tokens = asker.input_tokens, asker.output_tokens
        with self._alone():
            tokens = result.input_tokens, result.output_tokens
            self._recorder.record(MemoryLearned(self._memory, asker.name, *tokens))
        return result

    def _learn_from(self, piece: Sequence[Said], before: Said | None, asker: "Asker") -> None:
        with self._alone():
            read_at, shown = self._instance.now(), self._related_entries(piece)
        data = question.data(self._binding.memory, shown, piece, before, read_at)
        answer = asker.ask(question.instructions("forget" in self._agent.tools), data, Decisions)
        versions = {entry.id: entry.version for entry in shown}
        named = [id for fact in answer.remember for id in _ids_in(fact)] + answer.forget
        check_ids(named, versions)
        keys = [fact.key.strip() for fact in answer.remember if fact.key and storable(fact.key)]
        with self._alone(), self._write_set.writer() as writer:
            for holder in filter(None, map(writer.with_key, keys)):
                if holder.id in versions or holder.written >= read_at:
                    named.append(holder.id)
            writer.apply([], {id: versions.get(id, 0) for id in named})
            self._apply(writer, answer)

    def _related_entries(self, piece: Sequence[Said]) -> list[EntryVersion]:
        if not self._agent.reads_write_set:
            return []
        instance, binding = self._instance, self._binding
        with instance.database.read() as tx:
            found = overlays.find(tx, binding.addresses)
            for overlay in found:
                overlay.count_to(tx, instance.now())
            candidates = Candidates.read(tx, found, _ENTRY_BUDGET)
        texts = [("\n".join(said.text for said in piece), 1)]
        matches = matching_entries(instance, own_entries(binding), texts, candidates.room, ())
        chosen = (choice.entry for choice in candidates.choose(matches))
        shown = oldest_first(entry for entry in chosen if entry.agent in binding.writers)
        hits = [TracedHit(entry.id, self._memory, "runtime", 0) for entry in shown]
        self._recorder.record(MemoryRecalled(None, self._memory, "learn", hits))
        return shown

    def _apply(self, writer: Writer, answer: Decisions) -> None:
        result, refused_before = self._result, len(self._result.refused)
        lists = {"added": result.added, "replaced": result.replaced, "duplicate": result.duplicates}
        for fact in answer.remember:
            try:
                [remembered] = writer.apply([_checked(fact)]).remembered
                lists[remembered.outcome].append(remembered.entry)
            except RefusedError as error:
                quoted = one_line(shortened(redact(fact.text), 80))
                self._refuse(f'To remember "{quoted}"', error.message)
        objection = None
        if "forget" not in self._agent.tools:
            objection = f"The agent '{self._agent.name}' is not granted `forget`."
        elif len(result.refused) > refused_before:
            objection = "A fact that may have been meant to take its place was refused."
        for id in answer.forget:
            try:
                if objection:
                    raise RefusedError(objection)
                result.forgotten += writer.apply([Removal(id)]).removed
            except RefusedError as error:
                self._refuse(f"To forget entry {id}", error.message)

    def _refuse(self, change: str, reason: str) -> None:
        self._result.refused.append(f"{change}: {reason}")
        self._recorder.add(MemoryRefused(self._memory, reason))

    def _fail(self, first: Said, last: Said, error: SpacekitError) -> None:
        span = f"messages {first.number} to {last.number}"
        if first.number == last.number:
            span = f"message {first.number}"
        failure = f"Nothing was learned from {span}. {error}"
        self._result.failures.append(failure)
        with self._alone():
            self._recorder.record(MemoryRefused(self._memory, failure))


def _ids_in(fact: FactToKeep) -> list[str]:
    return [id for id in fact.replaces or () if not is_blank("replaces", id)]


def _checked(fact: FactToKeep) -> Fact:
    """A model fills in false and 0 for "none", so `learn` never takes a pin away."""
    key = None if is_blank("key", fact.key) else fact.key
    days = fact.retention_days or None
    return checked_fact(fact.text, key, _ids_in(fact), fact.pin or None, retention_days=days)
