"""One use of an agent."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from types import TracebackType

from spacekit.credentials import redact
from spacekit.definitions.agent import Agent
from spacekit.definitions.memory import Memory
from spacekit.errors import RefusedError, SpacekitError
from spacekit.runtime import prompt, tools
from spacekit.runtime.bindings import Binding
from spacekit.runtime.instance import Instance, log
from spacekit.runtime.opening import Opening, Request
from spacekit.runtime.recorder import Event, Listener, Recorder
from spacekit.runtime.tools import Reply, Tool
from spacekit.runtime.writing import Fact, Provenance, Remembered, Writer, checked_fact, fact_from
from spacekit.store.ledger import Ledger
from spacekit.text import canonical_json, one_line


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
        self._provenance = Provenance(
            self.id, self.agent.digest, request.origin.commit, canonical_json(request.scope_context)
        )
        opening = Opening(instance, request, self._recorder)
        layout = opening.start(with_prompt)
        self._bindings = opening.bindings
        self._prompt = layout.render() if layout else None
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
        return list(self._recorder.events)

    @property
    def tools(self) -> list[Tool]:
        """The tools that the agent is granted, to offer to a model."""
        memories = {name: binding.memory for name, binding in self._bindings.bound.items()}
        return tools.granted(self.agent, memories)

    def call(self, name: str, arguments: Mapping[str, object] | str | None = None) -> Reply:
        """Run a model's tool call, and return the text to give back to it.

        `arguments` is a mapping or its JSON. A refusal is a reply too, which says what to try
        next. A failure of the store is raised, since the model can do nothing about it.
        """
        try:
            with self._traced_refusal(self.agent.write if name != "recall" else None):
                handler, checked = tools.parse_call(self.tools, name, arguments)
            return Reply(handler(self, **checked))
        except RefusedError as error:
            return Reply(redact(f"Refused: {error}"), refused=True)

    def remember(
        self, text: str, key: str | None = None, replaces: str | None = None
    ) -> Remembered:
        """Keep one fact in the write set. It replaces the entry with this `key` or that id."""
        with self._traced_refusal(self.agent.write):
            return self._remember([checked_fact(text, key, replaces)])[0]

    def remember_many(self, items: Iterable[str | Mapping[str, object]]) -> list[Remembered]:
        """Keep all of the facts or none. An item is a text, or `remember`'s arguments."""
        with self._traced_refusal(self.agent.write):
            if isinstance(items, str | bytes | Mapping) or not isinstance(items, Iterable):
                raise RefusedError("remember_many takes a list.", "For one fact, call remember.")
            facts = []
            for number, item in enumerate(items, 1):
                with _numbered(number):
                    facts.append(fact_from(item))
            return self._remember(facts, numbered=True)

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
            except RefusedError as error:
                fields = {"memory": memory, "reason": redact(error.message)}
                self._recorder.record("memory.refused", fields)
                raise

    def _write_binding(self) -> Binding:
        name = self.agent.write
        if name is None:
            raise RefusedError(
                f"The agent '{self.agent.name}' has no write set.",
                f"Name a memory under `memory: write:` in {self.agent.path}.",
            )
        if error := self._bindings.failed.get(name):
            raise RefusedError(f"The memory '{name}' cannot be used: {error.message}", error.help)
        return self._bindings.bound[name]

    def _remember(self, facts: list[Fact], numbered: bool = False) -> list[Remembered]:
        binding = self._write_binding()
        results: list[Remembered] = []
        if not facts:
            return results
        with self._recorder.transaction() as tx, Ledger(tx, self._instance.now()) as ledger:
            writer = Writer(ledger, binding, self._provenance)
            for number, fact in enumerate(facts, 1):
                with _numbered(number if numbered else None):
                    results.append(self._write(writer, fact))
        self._warn(warning for result in results for warning in result.warnings)
        return results

    def _write(self, writer: Writer, fact: Fact) -> Remembered:
        entry, outcome, twin = writer.remember(fact)
        memory = writer.binding.memory
        if twin:
            fields = {"memory": memory.name, "entry": twin.id}
            self._recorder.add("memory.forgotten", fields)
        warnings = self._sharing_warning(memory) + self._budget_warning(writer, fact)
        self._recorder.add(
            "memory.remembered",
            {"memory": memory.name, "entry": entry.id, "outcome": outcome, "warnings": warnings},
            {"version": entry.version},
            {"text": entry.text, "key": entry.key},
        )
        return Remembered(entry, outcome, tuple(warnings))

    def _sharing_warning(self, memory: Memory) -> list[str]:
        if memory.scope is not None or not self._request.context:
            return []
        return [
            f"The memory '{memory.name}' has no scope, so all callers share its entries, whatever "
            f"their context. In {memory.path}, set `scope: {next(iter(self._request.context))}` "
            "to keep them apart, or `scope: []` if sharing is meant."
        ]

    def _budget_warning(self, writer: Writer, fact: Fact) -> list[str]:
        read = self.agent.read_of(writer.binding.memory.name)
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

    def _warn(self, warnings: Iterable[str]) -> None:
        for warning in warnings:
            if warning not in self.warnings:
                self.warnings.append(warning)
                log.warning("%s", one_line(warning))


@contextmanager
def _numbered(number: int | None) -> Iterator[None]:
    try:
        yield
    except RefusedError as error:
        if number is None:
            raise
        message = f"Nothing was remembered, because of item {number}. {error.message}"
        refusal = RefusedError(message, error.help)
        refusal.item = number
        raise refusal from None
