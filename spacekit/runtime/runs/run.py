"""One use of an agent."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from spacekit.core import limits
from spacekit.core.errors import NotFoundError, RefusedError, SpacekitError, StoreError
from spacekit.core.text import one_line
from spacekit.core.times import GivenTime
from spacekit.definitions.agent import Agent, Mode
from spacekit.runtime.entries.changes import checked_fact, checked_removal, fact_from
from spacekit.runtime.entries.entry import Entry, EntryVersion, Remembered
from spacekit.runtime.entries.metadata import Metadata
from spacekit.runtime.entries.warnings import RunWarning
from spacekit.runtime.input_checks import checked_items, item_of_batch
from spacekit.runtime.instance import Instance, log
from spacekit.runtime.recall.hit import RECALL_LIMIT, Hit
from spacekit.runtime.recall.modes import SearchModes
from spacekit.runtime.request import Request
from spacekit.runtime.runs.sessions import Session
from spacekit.runtime.runs.start import RunStart
from spacekit.runtime.tools.arguments import checked_arguments, tool_named
from spacekit.runtime.tools.registry import TOOLS, granted
from spacekit.runtime.tools.tool import Reply, RunCalls, Tool
from spacekit.runtime.tracing.events import Event, MemoryReadFailed, MemoryRecalled, MemoryRefused
from spacekit.runtime.tracing.recorder import Listener, Recorder

if TYPE_CHECKING:
    from pydantic_ai.models import Model

    from spacekit.llm import Runner
    from spacekit.runtime.entries.write_set import WriteSet
    from spacekit.runtime.learning.applying import Learned
    from spacekit.runtime.recall.match import Match
    from spacekit.runtime.recall.similar import OwnEntries
    from spacekit.runtime.tools.files import FileCommands


class Run:
    """Made by `Space.run`. It has read its memory; use it in a `with` block to finish it."""

    def __init__(
        self, instance: Instance, request: Request, with_prompt: bool, on_event: Listener | None
    ) -> None:
        self._instance, self._request = instance, request
        self._recorder = recorder = Recorder(
            instance,
            agent=request.agent.name,
            context=request.scope_context,
            listener=on_event,
            keep_inputs_days=request.keep_inputs_days,
        )
        self.id: str = self._recorder.run.id
        self.agent: Agent = request.agent
        self.warnings: list[str] = []
        """What the caller should know. Each is also logged to `spacekit`, and traced."""
        self._finished = False
        self._hidden_failure: SpacekitError | None = None
        self._start = start = RunStart(instance, request, recorder, with_prompt)
        self._prompt = start.prompt.text() if start.prompt else None
        self._warn = warn = partial(_warn, self.warnings, instance.outgrown)
        self.session = Session(instance, start.session) if start.session else None
        """The conversation's messages, if the run was given a session id."""
        warn(start.warnings)

    @property
    def prompt(self) -> str:
        """Instructions, memory protocol and memory. It is fixed for the run."""
        if self._prompt is None:
            raise SpacekitError("This run built no prompt.", "Start it without prompt=False.")
        return self._prompt

    @property
    def events(self) -> list[Event]:
        """The trace so far."""
        return self._recorder.events

    @property
    def tools(self) -> list[Tool]:
        """The tools that the agent is granted, to offer to a model."""
        target = self._start.bindings.bound.get(self.agent.write or "")
        return granted(self.agent, target.memory if target else None)

    def call(self, name: str, arguments: Mapping[str, object] | str | None = None) -> Reply:
        """Run a model's tool call, and return the text to give back to it.

        `arguments` is a mapping or its JSON. A refusal is a reply too, which says what to try
        next. A failure of the store is raised, since the model can do nothing about it.
        """
        try:
            with self.tracing_refusal(self.agent.write if name != "recall" else None):
                tool = tool_named(self.tools, name)
                checked = checked_arguments(tool, arguments, self._request.scope_context)
            calls = RunCalls(
                self._remember_for_model,
                self._forget_for_model,
                self._search,
                self._similar_to,
                self._file_command,
            )
            return Reply(TOOLS[name].serve(calls, **checked.values) + checked.remark())
        except (RefusedError, NotFoundError) as error:
            return Reply(self.redact(Reply.refusal(error)), refused=True)

    def remember(
        self,
        text: str,
        key: str | None = None,
        replaces: str | Sequence[str] | None = None,
        *,
        pin: bool | None = None,
        metadata: Metadata | None = None,
        stated: GivenTime | None = None,
        retention_days: int | None = None,
    ) -> Remembered:
        """Keep one fact in the write set. It replaces the entry with this `key` or that id.

        Several ids are merged into the first. An entry with `pin` is in every prompt. `metadata`
        is the caller's own flat JSON object. `stated` is the entry's date, by default now.
        `retention_days` can shorten the memory's retention. Under review, the outcome is `held`.
        A key replaces no entry that was stated later, or that would outlast `retention_days`.
        """
        with self.tracing_refusal(self.agent.write):
            fact = checked_fact(text, key, replaces, pin, metadata, stated, retention_days)
            return self._write_set.apply([fact]).remembered[0]

    def correct(self, entry: EntryVersion, text: str | None, pin: bool | None) -> Remembered:
        """Internal: `remember` in the place of this version, which changes no other entry."""
        with self.tracing_refusal(self.agent.write):
            fact = checked_fact(entry.text if text is None else text, replaces=entry.id, pin=pin)
            fact = self._write_set.screen(fact._replace(stated=None if text else entry.stated))
            with self._write_set.writer() as writer:
                writer.apply([], {entry.id: entry.version})
                if writer.plan(fact).repeated:
                    raise RefusedError("Another entry has that text.", "Delete this one instead.")
                return writer.apply([fact]).remembered[0]

    def remember_many(self, items: Iterable[str | Mapping[str, object]]) -> list[Remembered]:
        """Keep all of the facts or none. An item is a text, or `remember`'s arguments."""
        with self.tracing_refusal(self.agent.write):
            if isinstance(items, str | bytes | Mapping) or not isinstance(items, Iterable):
                raise RefusedError("remember_many takes a list.", "For one fact, call remember.")
            facts, results = [], []
            for number, item in enumerate(checked_items("facts", items, limits.MAX_ENTRIES), 1):
                with item_of_batch(number, "Nothing was remembered"):
                    facts.append(self._write_set.screen(fact_from(item)))
            if facts:
                with self._write_set.writer() as writer:
                    for number, fact in enumerate(facts, 1):
                        with item_of_batch(number, "Nothing was remembered"):
                            results += writer.apply([fact]).remembered
        return results

    def recall(
        self,
        query: str | None = None,
        limit: int = RECALL_LIMIT,
        mode: Mode | None = None,
        *,
        memory: str | None = None,
        offset: int = 0,
        threshold: float | None = None,
        where: Metadata | None = None,
        since: GivenTime | None = None,
        until: GivenTime | None = None,
        rerank: bool | None = None,
    ) -> list[Hit]:
        """Search the seeds and live entries of the read set, or of one `memory` in it.

        With no query, this pages through them. `mode`, `threshold` and `rerank` are by default
        those that the agent reads each memory with. `where` keeps to what has this metadata, and
        `since` and `until` to the entries that were stated in that time.
        """
        options = mode, memory, offset, threshold, where, since, until, rerank
        matches, _ = self._search(query, limit, *options)
        return [match.hit() for match in matches]

    def get(self, key: str) -> Entry | None:
        """The agent's own live entry that has this key, in its write set."""
        with self.tracing_refusal(None):
            return self._own_entries.with_key(key)

    def similar(self, text: str) -> list[Hit]:
        """Among the entries that the run can replace, those that `text` may repeat or oppose."""
        with self.tracing_refusal(None):
            return [match.hit() for match in self._own_entries.similar(text)]

    def forget(self, id: str | None = None, key: str | None = None) -> Entry:
        """Move one of the agent's own entries in its write set to history.

        Under review, the result is `held`, and its `id` names the proposal.
        """
        with self.tracing_refusal(self.agent.write):
            return self._write_set.apply([checked_removal(id, key)]).removed[0]

    def learn(
        self,
        messages: Iterable[object] | str,
        model: "Model | str",
        *,
        base_url: str | None = None,
        timeout: float = limits.MODEL_SECONDS,
    ) -> "Learned":
        """Have a model decide what to keep of a conversation, and apply that to the write set.

        `messages` are as a framework or an SDK makes them. A bad or late answer raises nothing: it
        is in the result's `failures` and in `warnings`. One caller's calls take turns.
        """
        return self.learn_through(None, messages, model, base_url, timeout)

    def learn_through(
        self,
        runner: "Runner | None",
        messages: object,
        model: object,
        base_url: str | None,
        timeout: float,
    ) -> "Learned":
        """Internal: `learn`, with the model's requests run by `runner`."""
        from spacekit.runtime.learning.learner import Learner
        from spacekit.runtime.learning.messages import pieces_of

        with self.tracing_refusal(self.agent.write):
            from spacekit.llm import Asker

            parts = self._instance, self._request, self._write_set, self._recorder
            learner, pieces = Learner(*parts, self._alone), pieces_of(messages, self.redact)
            asker = Asker(model, base_url, timeout, runner)
        learned = learner.learn(pieces, asker)
        self._warn(map(RunWarning, [*learned.failures, *filter(None, [learner.modes.notice])]))
        if not pieces:
            self._warn([RunWarning("The messages hold no words of a user or an assistant.")])
        return learned

    def close(self, error: BaseException | None = None) -> None:
        """Finish the run, as failed or cancelled if `error` ended it. Later calls do nothing."""
        with self._recorder.lock:
            if self._finished:
                return
            self._finished, cause = True, error or self._hidden_failure
            ended_by = "failed" if isinstance(cause, Exception) else "cancelled"
            # Only the type of a caller's exception is kept: its message could hold anything.
            reason = None if cause is None else type(cause).__name__
            with self._recorder.transaction() as tx:
                self._recorder.finish(tx, ended_by if reason else "ok", reason)
        if error is None and cause:
            raise cause

    def redact(self, text: str) -> str:
        """Internal: `text` without credentials, and without what the run's memories refuse."""
        return self._start.bindings.redact(text)

    def as_rewritten(self, text: str) -> str:
        """Internal: what `before_write` has made of this text, which must not be kept itself."""
        return self._write_set.rewrites.get(text.strip(), text)

    def fail_at_close(self, error: SpacekitError) -> None:
        """Internal: for an error that a framework would swallow. `close` traces and raises it."""
        self._hidden_failure = self._hidden_failure or error

    def report_lost_prompt(self, reason: str) -> None:
        """Internal: warn, and correct the trace, since a model was called without the prompt."""
        with self._alone():
            if reason not in self.warnings:
                with self._recorder.transaction():
                    for read in self.agent.reads:
                        self._recorder.add(MemoryReadFailed(read.name, reason, read.optional))
                self._warn([RunWarning(reason)])

    def __enter__(self) -> "Run":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            self.close(error)
        except SpacekitError as failure:
            if error is None:
                raise
            error.add_note(f"The end of run {self.id} was not traced: {failure}")

    @contextmanager
    def tracing_refusal(self, memory: str | None) -> Iterator[None]:
        """Serve one call, with its refusal traced."""
        with self._alone():
            try:
                yield
            except StoreError:
                raise
            except SpacekitError as error:
                self._recorder.record(MemoryRefused(memory, self.redact(error.message)))
                raise

    @contextmanager
    def _alone(self) -> Iterator[None]:
        """One call at a time, and none once the run has finished."""
        with self._recorder.lock:
            if self._finished:
                message = f"The run {self.id} has finished."
                raise SpacekitError(message, "Make the call inside its `with` block.")
            yield

    def _remember_for_model(self, **arguments: Any) -> Remembered:
        """An agent that does not read its write set is not shown what it has replaced."""
        with self.tracing_refusal(self.agent.write):
            fact = checked_fact(**arguments)._replace(by_model=True)
            result = self._write_set.apply([fact]).remembered[0]
        return result if self.agent.reads_write_set else replace(result, replaced=())

    def _forget_for_model(self, id: str | None = None, key: str | None = None) -> Entry:
        with self.tracing_refusal(self.agent.write):
            removal = checked_removal(id, key)._replace(by_model=True)
            return self._write_set.apply([removal]).removed[0]

    def _search(self, *arguments: Any, **options: Any) -> "tuple[list[Match], str | None]":
        """Takes the fields of `Recall`. Also returns why it went by keyword, if it had to."""
        from spacekit.runtime.recall.query import Recall, recall

        asked = Recall(*arguments, **options)
        with self.tracing_refusal(None):
            modes = SearchModes(self._instance, logs=False)
            matches = recall(modes, self.agent, self._start.bindings, asked)
            query, hits = asked.query and self.redact(asked.query), [m.traced() for m in matches]
            mode = "keyword" if modes.notice else asked.mode
            event = MemoryRecalled(query, asked.memory, mode, hits, notice=modes.notice)
            self._recorder.record(event)
            self._warn([RunWarning(modes.notice)] if modes.notice else [])
        return matches, modes.notice

    def _similar_to(self, entry: Entry) -> "list[Match]":
        with self._recorder.lock:  # The run may have finished since the entry was written.
            return [] if self._finished else self._own_entries.similar_to(entry)

    @cached_property
    def _write_set(self) -> "WriteSet":
        from spacekit.runtime.entries.write_set import WriteSet  # Many runs only read.

        start, parts = self._start, (self._recorder, self._warn)
        return WriteSet(self._instance, self._request, start.bindings, *parts, start.later_erasures)

    @cached_property
    def _own_entries(self) -> "OwnEntries":
        from spacekit.runtime.recall.similar import OwnEntries

        return OwnEntries(self._instance, self.agent, self._write_set, self._recorder, self._warn)

    def _file_command(self, **arguments: Any) -> str:
        with self.tracing_refusal(self.agent.write):
            return self._files.call(**arguments)

    @cached_property
    def _files(self) -> "FileCommands":
        from spacekit.runtime.tools.files import FileCommands

        # A session's prompt may have changed since the model read it, so it does not count.
        prompt, bindings = self._start.prompt, self._start.bindings
        in_prompt = prompt.entry_ids() if prompt and not self.session else set()
        return FileCommands(self.agent, bindings, self._recorder, self._write_set, in_prompt)


def _warn(known: list[str], outgrown: set[int], warnings: Iterable[RunWarning]) -> None:
    for text, overlay in warnings:
        if text in known:
            continue
        known.append(text)
        if overlay is None or hash(overlay) not in outgrown:
            log.warning("%s", one_line(text))
        if overlay:
            outgrown.add(hash(overlay))
