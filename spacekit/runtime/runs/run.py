"""One use of an agent."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from types import TracebackType
from typing import TYPE_CHECKING, Any

from spacekit.credentials import redact
from spacekit.definitions.agent import Agent, Mode
from spacekit.errors import NotFoundError, RefusedError, SpacekitError, StoreError
from spacekit.runtime.bindings import write_target
from spacekit.runtime.entries.entry import Entry
from spacekit.runtime.entries.write_set import WriteSet, numbered
from spacekit.runtime.entries.writer import Remembered, checked_fact, checked_key, fact_from
from spacekit.runtime.instance import Instance, log
from spacekit.runtime.recall.hit import Hit
from spacekit.runtime.request import Request
from spacekit.runtime.runs.sessions import Session
from spacekit.runtime.runs.start import Opening
from spacekit.runtime.tools import registry as tools
from spacekit.runtime.tools.registry import RECALL_LIMIT, Reply, Tool
from spacekit.runtime.tracing.recorder import Event, Listener, Recorder
from spacekit.text import one_line

if TYPE_CHECKING:
    from spacekit.runtime.recall.searching import Match


class Run:
    """Made by `Space.run`. It has read its memory; use it in a `with` block to finish it."""

    def __init__(
        self, instance: Instance, request: Request, with_prompt: bool, on_event: Listener | None
    ) -> None:
        self._instance, self._request = instance, request
        self._recorder = Recorder(
            instance,
            agent=request.agent.name,
            context=request.scope_context,
            listener=on_event,
        )
        self.id: str = self._recorder.run.id
        self.agent: Agent = request.agent
        self.warnings: list[str] = []
        """What the caller should know. Each is also logged to `spacekit`, and traced."""
        self._finished = False
        opening = Opening(instance, request, self._recorder)
        layout = opening.start(with_prompt)
        self._bindings, self._seen = opening.bindings, opening.seen
        self._prompt = layout.render() if layout else None
        self.session = Session(instance, opening.session) if opening.session else None
        """The conversation's messages, if the run was given a session id."""
        self._warn(opening.warnings)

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
        target = self._bindings.bound.get(self.agent.write or "")
        return tools.granted(self.agent, target.memory if target else None)

    def call(self, name: str, arguments: Mapping[str, object] | str | None = None) -> Reply:
        """Run a model's tool call, and return the text to give back to it.

        `arguments` is a mapping or its JSON. A refusal is a reply too, which says what to try
        next. A failure of the store is raised, since the model can do nothing about it.
        """
        try:
            with self._traced_refusal(self.agent.write if name != "recall" else None):
                handler, checked = tools.parse_call(self.tools, name, arguments)
            return Reply(handler(self, **checked))
        except (RefusedError, NotFoundError) as error:
            return Reply.refusal(error)

    def remember(
        self, text: str, key: str | None = None, replaces: str | None = None
    ) -> Remembered:
        """Keep one fact in the write set. It replaces the entry with this `key` or that id."""
        with self._traced_refusal(self.agent.write):
            result = self._write_set.remember_one(checked_fact(text, key, replaces))
        self._warn(result.warnings)
        return result

    def remember_many(self, items: Iterable[str | Mapping[str, object]]) -> list[Remembered]:
        """Keep all of the facts or none. An item is a text, or `remember`'s arguments."""
        with self._traced_refusal(self.agent.write):
            if isinstance(items, str | bytes | Mapping) or not isinstance(items, Iterable):
                raise RefusedError("remember_many takes a list.", "For one fact, call remember.")
            write_set, facts, results = self._write_set, [], []
            for number, item in enumerate(items, 1):
                with numbered(number):
                    facts.append(fact_from(item))
            if facts:
                with write_set.writer() as writer:
                    for number, fact in enumerate(facts, 1):
                        with numbered(number):
                            results.append(write_set.remember(writer, fact))
        self._warn(warning for result in results for warning in result.warnings)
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
    ) -> list[Hit]:
        """Search the seeds and live entries of the read set, or of one `memory` in it.

        With no query, this pages through them. `mode` and `threshold` are by default those that
        the agent reads each memory with.
        """
        return self._recall(query, memory, limit, offset, mode, threshold)[1]

    def forget(self, id: str | None = None, key: str | None = None) -> Entry:
        """Move one of the agent's own entries in its write set to history."""
        with self._traced_refusal(self.agent.write):
            if bool(id) == bool(key := checked_key(key)):
                raise RefusedError("forget takes either `id` or `key`.", "Pass exactly one.")
            with self._write_set.writer() as writer:
                row = writer.own(id, "pass its `key`") if id else writer.same(key)
                if not row:
                    message = "None of your entries has that key."
                    raise RefusedError(message, "Use a key or an id that your memory shows.")
                return self._write_set.forget(writer, row)

    def close(self, error: BaseException | None = None) -> None:
        """Finish the run, as failed or cancelled if `error` ended it. Later calls do nothing."""
        status = (
            "ok" if error is None else "failed" if isinstance(error, Exception) else "cancelled"
        )
        # Only the type of a caller's exception is kept: its message could hold anything.
        reason = None if error is None else type(error).__name__
        with self._recorder.lock:
            if not self._finished:
                self._finished = True
                with self._recorder.transaction() as tx:
                    self._recorder.finish(tx, status, reason)

    def __enter__(self) -> "Run":
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        try:
            self.close(error)
        except SpacekitError as failure:
            if error is None:
                raise
            error.add_note(f"The end of run {self.id} was not traced: {failure}")

    @contextmanager
    def _traced_refusal(self, memory: str | None) -> Iterator[None]:
        with self._recorder.lock:
            if self._finished:
                message = f"The run {self.id} has finished."
                raise SpacekitError(message, "Make the call inside its `with` block.")
            try:
                yield
            except StoreError:
                raise
            except SpacekitError as error:
                fields = {"memory": memory, "reason": redact(error.message)}
                self._recorder.record("memory.refused", fields)
                raise

    def _recall(
        self,
        query: str | None,
        memory: str | None,
        limit: int,
        offset: int,
        mode: Mode | None = None,
        threshold: float | None = None,
    ) -> "tuple[list[Match], list[Hit]]":
        from spacekit.runtime.recall.query import recall

        with self._traced_refusal(None):
            matches = recall(
                self._instance,
                self.agent,
                self._bindings,
                query=query,
                memory=memory,
                limit=limit,
                offset=offset,
                mode=mode,
                threshold=threshold,
            )
            hits = [match.hit() for match in matches]
            fields = {
                "query": query and redact(query),
                "memory": memory,
                "mode": mode,
                "hits": [hit.traced() for hit in hits],
            }
            self._recorder.record("memory.recalled", fields)
        return matches, hits

    def _files(self, arguments: Mapping[str, Any]) -> str:
        from spacekit.runtime.tools.file_commands import Files

        parts = self._instance, self.agent, self._bindings, self._recorder
        files = Files(*parts, write_set=lambda: self._write_set)
        with self._traced_refusal(self.agent.write):
            reply = files.call(**arguments)
        self._warn(files.warnings)
        return " ".join([reply, *dict.fromkeys(files.warnings)])

    @cached_property
    def _write_set(self) -> WriteSet:
        name = write_target(self.agent)
        if error := self._bindings.failed.get(name):
            raise RefusedError(f"The memory '{name}' cannot be used: {error.message}", error.help)
        binding = self._bindings.bound[name]
        seen = self._seen.get(binding.addresses[0])
        return WriteSet(self._instance, self._request, binding, self._recorder, seen)

    def _warn(self, warnings: Iterable[str]) -> None:
        for warning in warnings:
            if warning not in self.warnings:
                self.warnings.append(warning)
                log.warning("%s", one_line(warning))
