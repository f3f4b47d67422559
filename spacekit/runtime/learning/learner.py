"""One call of `learn`. For each piece of the conversation: read, ask the model, then write."""

import json
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import TYPE_CHECKING

from spacekit.core import personal_data
from spacekit.core.errors import (
    BadAnswerError,
    ConflictError,
    ErasedError,
    ModelError,
    RefusedError,
    SpacekitError,
)
from spacekit.core.text import canonical_json, digest, hash64
from spacekit.core.times import DAY, SECOND
from spacekit.definitions.agent import Read
from spacekit.runtime.bindings import Binding
from spacekit.runtime.entries.entry import Entry, EntryVersion, cost_of_all, entry_of
from spacekit.runtime.entries.write_set import WriteSet
from spacekit.runtime.entries.writer import held_entry
from spacekit.runtime.erasure_records import Erasures
from spacekit.runtime.instance import Instance
from spacekit.runtime.learning import question
from spacekit.runtime.learning.applying import Applier, Learned
from spacekit.runtime.learning.messages import Said, Turn
from spacekit.runtime.learning.question import Decisions, check_ids
from spacekit.runtime.prompt.auto import EntryCandidates
from spacekit.runtime.prompt.budget import oldest_first
from spacekit.runtime.prompt.searches import MemorySearch
from spacekit.runtime.recall.modes import SearchModes
from spacekit.runtime.recall.similar import only_own
from spacekit.runtime.request import Request
from spacekit.runtime.tracing.events import MemoryLearned, MemoryRecalled, MemoryRefused, TracedHit
from spacekit.runtime.tracing.recorder import Recorder
from spacekit.store import context_index, entries, learners, proposals, traces
from spacekit.store.database import Transaction
from spacekit.store.learners import QueuePlace
from spacekit.store.listing import Selection, digest_of_writes

if TYPE_CHECKING:
    from spacekit.llm import Asker


LAPSE_SECONDS = 15
"""How long a call that was killed holds up the next."""
_LONGEST_PAUSE = 0.25
_REMEMBERED_DAYS = 1
_ENTRY_BUDGET = 20_000
"""The characters of entries that one request shows. They are chosen as by `load: auto`."""
_MOST_QUESTIONS = 3
_WORD = re.compile(r"\w{3,}")


def caller_number(instance: str, agent: str, context: Mapping[str, str]) -> int:
    return hash64(canonical_json([instance, agent, context]))


@contextmanager
def turn_of(instance: Instance, caller: int) -> Iterator[None]:
    """One caller's calls of `learn` take turns, across processes, so each sees the last's changes.

    No lock of the store is held while a model thinks, and no other kind of call waits for this.
    """
    with instance.database.write() as tx:
        place = learners.join(tx, caller, instance.now(), _lapse_time(instance))
    done = threading.Event()
    keeper = threading.Thread(target=_renew_place, args=(instance, place, done), daemon=True)
    keeper.start()
    try:
        _wait_until_first(instance, place)
        yield
    finally:
        done.set()
        keeper.join()
        with suppress(SpacekitError), instance.database.write() as tx:  # Or else it lapses.
            learners.leave(tx, place)


def _wait_until_first(instance: Instance, place: QueuePlace) -> None:
    pause = 0.01
    while True:
        with instance.database.read() as tx:
            if learners.is_first(tx, place, instance.now()):
                return
        time.sleep(pause := min(2 * pause, _LONGEST_PAUSE))


def _renew_place(instance: Instance, place: QueuePlace, done: threading.Event) -> None:
    while not done.wait(LAPSE_SECONDS / 3):
        with suppress(SpacekitError), instance.database.write() as tx:  # The call will report it.
            learners.renew(tx, place, _lapse_time(instance))


def _lapse_time(instance: Instance) -> int:
    return instance.now() + LAPSE_SECONDS * SECOND


class _Repeats:
    """Tell a call of `learn` that is sent again, since a model would word its facts anew.

    A call leaves a digest in the trace, of what it asked and of the caller's entries afterwards. A
    later call with the same digest has nothing to add. Once the entries have changed, the same
    words may be news again, and the model is asked.
    """

    def __init__(
        self,
        instance: Instance,
        request: Request,
        binding: Binding,
        model: str,
        pieces: Sequence[Sequence[Said]],
    ) -> None:
        self._instance, self._request, self._binding = instance, request, binding
        files = request.agent.digest, binding.memory.digest
        asked = model, files, binding.addresses[0], request.context, request.review, pieces
        self._asked = digest(json.dumps(asked, default=str, sort_keys=True))
        self._own = Selection(
            instance.name, (), binding.writers, request.context, binding.addresses, exact=True
        )

    def digest(self, tx: Transaction) -> str:
        written = digest_of_writes(tx, self._own, self._instance.now())
        return digest(f"{self._asked} {written}")

    def earlier_result(self, tx: Transaction) -> Learned | None:
        """If the call repeats one: the entries which that wrote, its proposals and refusals."""
        own, now = self._own, self._instance.now()
        runs = context_index.owned_by(tx, "runs", own.instance, own.agents, own.context)
        runs.add("started > ?", now - _REMEMBERED_DAYS * DAY)
        if not (run := traces.run_with(tx, runs, MemoryLearned.type, self.digest(tx))):
            return None
        stored = traces.events_of(tx, run)
        events = [json.loads(event.data) for event in stored]
        refusals = (json.loads(one.data) for one in stored if one.type == MemoryRefused.type)
        homes = {overlay.id: overlay.address for overlay in self._binding.overlays(tx, now)}
        written = entries.current(tx, {one["entry"] for one in events if "entry" in one}, now)
        ids = {one["proposal"] for one in events if "proposal" in one}
        held: list[Entry] = [
            held_entry(tx, row, homes[row.overlay])
            for row in proposals.with_ids(tx, ids, run, now=now)
            if row.waits(now)
        ]
        in_order = sorted(written.values(), key=lambda row: row.position)
        return Learned(
            duplicates=[entry_of(r, homes[r.overlay]) for r in in_order],
            refused=[one["reason"] for one in refusals],
            held=held,
        )


class Learner:
    def __init__(
        self,
        instance: Instance,
        request: Request,
        write_set: WriteSet,
        recorder: Recorder,
        alone: Callable[[], AbstractContextManager[None]],
    ) -> None:
        """`alone` gives the run to one step. It is not held while the model thinks."""
        self._instance, self._request, self._write_set = instance, request, write_set
        self._agent = agent = request.agent
        self._recorder, self._alone = recorder, alone
        self._binding, self._result = write_set.binding, Learned()
        self._memory, self.modes = self._binding.memory.name, SearchModes(instance, logs=False)
        self._erasures, self._may_do_more_later = Erasures(), False
        if "remember" not in agent.tools:
            message = f"The agent '{agent.name}' is not granted `remember`, which `learn` needs."
            raise RefusedError(message, f"Add it under `memory: tools:` in {agent.path}.")

    def learn(self, pieces: Sequence[Sequence[Said]], asker: "Asker") -> Learned:
        instance, request = self._instance, self._request
        repeats = _Repeats(instance, request, self._binding, asker.name, pieces)
        with turn_of(instance, caller_number(instance.name, self._agent.name, request.context)):
            with instance.database.read() as tx:
                earlier = repeats.earlier_result(tx)
            result = earlier or self._learn_from_all(pieces, asker)
            tokens = asker.input_tokens, asker.output_tokens
            result.input_tokens, result.output_tokens = tokens
            with self._alone(), self._recorder.transaction() as tx:
                is_done = not (earlier or result.failures or self._may_do_more_later)
                digest = repeats.digest(tx) if is_done else None
                self._recorder.add(MemoryLearned(self._memory, asker.name, *tokens, digest))
        return result

    def _learn_from_all(self, pieces: Sequence[Sequence[Said]], asker: "Asker") -> Learned:
        for number, piece in enumerate(pieces):
            try:
                self._learn_until_settled(piece, pieces[number - 1][-1] if number else None, asker)
            except (BadAnswerError, ConflictError) as error:
                self._fail(piece, piece[-1], error)
            except (ModelError, ErasedError) as error:  # The other pieces would fail alike.
                self._fail(piece, pieces[-1][-1], error)
                break
        return self._result

    def _learn_until_settled(
        self, piece: Sequence[Said], before: Said | None, asker: "Asker"
    ) -> None:
        """Ask again if another writer has changed an entry that the answer names."""
        for _ in range(_MOST_QUESTIONS - 1):
            with suppress(ConflictError):
                return self._learn_from(piece, before, asker)
        return self._learn_from(piece, before, asker)

    def _learn_from(self, piece: Sequence[Said], before: Said | None, asker: "Asker") -> None:
        with self._alone():
            read_at, shown = self._instance.now(), self._related_entries(piece)
        data = question.data(self._binding.memory, shown, piece, before, read_at)
        answer = asker.ask(question.instructions("forget" in self._agent.tools), data, Decisions)
        by_id = {entry.id: entry for entry in shown}
        check_ids(answer.named_ids(), by_id)
        if answer.remember and any(said.time for said in piece):
            with self._instance.database.read() as tx:
                self._erasures.catch_up(tx)
        applier = Applier(self._agent, self._write_set, self._recorder, by_id, self._result)
        applier.screen(answer, lambda message: Turn.of(piece, message, read_at), self._erasures)
        with self._alone(), self._write_set.writer() as writer:
            applier.apply(writer, answer, read_at)
        self._may_do_more_later |= applier.may_pass_later

    def _related_entries(self, piece: Sequence[Said]) -> list[EntryVersion]:
        if not (own_read := self._agent.read_of(self._memory)):
            return []
        instance, binding = self._instance, self._binding
        with instance.database.read() as tx:
            found = binding.overlays(tx, instance.now())
            candidates = EntryCandidates.read(tx, found, _ENTRY_BUDGET)
        chosen = candidates.newest
        if cost_of_all(found) > _ENTRY_BUDGET:
            read = Read(self._memory, mode=own_read.mode)
            memory = MemorySearch(self.modes, read, binding, only_own(binding))
            texts = [("\n".join(said.text for said in piece), 1)]
            chosen = [choice.entry for choice in candidates.choose(memory, texts)]
        shown = oldest_first(e for e in (*candidates.shown, *chosen) if e.agent in binding.writers)
        hits = [TracedHit.of_entry(entry.id, entry.version, self._memory) for entry in shown]
        event = MemoryRecalled(None, self._memory, "learn", hits, notice=self.modes.notice)
        self._recorder.record(event)
        return shown

    def _fail(self, piece: Sequence[Said], last: Said, error: SpacekitError) -> None:
        first = piece[0]
        if isinstance(error, ModelError):
            error.message = _without_quotes_of(piece, error.message)
        span = f"messages {first.number} to {last.number}"
        if first.number == last.number:
            span = f"message {first.number}"
        said = personal_data.redact(str(error), self._binding.memory.refused_kinds)
        failure = f"Nothing was learned from {span}. {said}"
        self._result.failures.append(failure)
        with self._alone():
            self._recorder.record(MemoryRefused(self._memory, failure))


def _without_quotes_of(piece: Sequence[Said], message: str) -> str:
    """After its colon come the words of a model or its server. They go to logs, and may quote."""
    words = {word for said in piece for word in _WORD.findall(said.text.casefold())}
    ours, colon, theirs = message.partition(": ")
    return ours + colon + _WORD.sub(lambda w: "…" if w[0].casefold() in words else w[0], theirs)
