"""The start of a run: bind the agent's memories, read them, and record all that at once."""

from typing import Any

from spacekit.credentials import redact
from spacekit.definitions.agent import Read
from spacekit.errors import SpacekitError, StoreError
from spacekit.runtime.bindings import Bindings, bind_all, is_optional
from spacekit.runtime.instance import Instance
from spacekit.runtime.prompt import rendering as prompt
from spacekit.runtime.prompt.selection import Reader, Reading, failure, is_fresh
from spacekit.runtime.prompt.snapshots import Layout, References
from spacekit.runtime.request import Request
from spacekit.runtime.runs.sessions import Beginning, check_owner, snapshot_of
from spacekit.runtime.tracing.recorder import Recorder
from spacekit.store import sessions, texts
from spacekit.store.database import Transaction
from spacekit.store.ledger import Ledger
from spacekit.store.overlays import Overlay
from spacekit.store.rows import Address
from spacekit.store.sessions import SessionRow


class Opening:
    """Starts one run. If that fails, the trace says why before the error is raised."""

    def __init__(self, instance: Instance, request: Request, recorder: Recorder) -> None:
        self._instance, self._request, self._recorder = instance, request, recorder
        self._behind: list[Address] = []
        self._continued = False
        self.bindings = Bindings({}, {}, [])
        self.session: SessionRow | None = None
        self.warnings: list[str] = []
        self.seen: dict[Address, Overlay] = {}

    def start(self, with_prompt: bool) -> Layout | None:
        try:
            self._bind()
            layout = self._read() if with_prompt else None
            self._record(layout)
        except StoreError:
            raise
        except SpacekitError as error:
            self._record(None, error)
            raise
        return layout

    def preview(self) -> Layout:
        """What `start` would read. Nothing is recorded."""
        self._bind()
        return self._read()

    def _bind(self) -> None:
        agent = self._request.agent
        self.bindings = bind_all(self._instance, self._request)
        failed = self.bindings.failed
        self.bindings.require(agent)
        found = [*self._request.warnings, *self.bindings.warnings]
        self.warnings += [f"{finding} {finding.help}" for finding in found]
        self.warnings += [
            f"The optional memory '{name}' was not read: {error}" for name, error in failed.items()
        ]
        if agent.inputs and (extra := self._request.inputs.keys() - set(agent.inputs)):
            self.warnings.append(
                f"The agent '{agent.name}' has no input {' or '.join(sorted(extra))}, so it is "
                f"not used. Its inputs are {', '.join(agent.inputs)}."
            )

    def _failure(self, name: str) -> Reading:
        optional = is_optional(self._request.agent, name)
        return failure(name, str(self.bindings.failed[name]), optional)

    def _read(self) -> Layout:
        agent = self._request.agent
        with self._instance.database.read() as tx:
            reader = Reader(tx, agent, self._instance.now())
            layout = self._continue(tx, reader)
            self._continued = layout is not None
            if layout is None:
                readings = [self._read_afresh(reader, read) for read in agent.reads]
                layout = Layout(agent.instructions, prompt.protocol(agent), readings)
        self._behind, self.seen = reader.behind, reader.seen
        return layout._replace(readings=[self._searched(reading) for reading in layout.readings])

    def _searched(self, reading: Reading) -> Reading:
        """A search may wait for a model, so it runs outside the transaction of the other reads."""
        agent, name = self._request.agent, reading.section.memory
        if reading.fields.get("load") != "relevant" or not (read := agent.read_of(name)):
            return reading
        from spacekit.runtime.recall.query import relevant

        binding, inputs, live = (
            self.bindings.bound[name],
            self._request.inputs,
            reading.fields["omitted"],
        )
        return relevant(self._instance, agent, read, binding, inputs, live)

    def _read_afresh(self, reader: Reader, read: Read) -> Reading:
        binding = self.bindings.bound.get(read.name)
        return reader.read(read, binding) if binding else self._failure(read.name)

    def _continue(self, tx: Transaction, reader: Reader) -> Layout | None:
        """The prompt of a session that has had one before."""
        request = self._request
        row = sessions.get(tx, request.session) if request.session else None
        if not row or not row.snapshot:
            return None
        check_owner(row, self._instance.name, request)
        beginning, readings = Beginning(tx, row, reader.now), []
        for read in request.agent.reads:
            binding = self.bindings.bound.get(read.name)
            if not binding or is_fresh(read, binding.memory):
                readings.append(self._read_afresh(reader, read))
            elif beginning.had((read.name, *binding.memory.renamed_from)):
                readings.append(beginning.reading(binding) or self._read_afresh(reader, read))
        layout = Layout(beginning.instructions, prompt.protocol(request.agent), readings)
        return layout if beginning.whole else None

    def _record(self, layout: Layout | None, error: SpacekitError | None = None) -> None:
        recorder, now = self._recorder, self._instance.now()
        references = References(layout) if layout else None
        failures = ((self._failure(name), None) for name in self.bindings.failed)
        with recorder.transaction() as tx:
            if self._behind:
                with Ledger(tx, now) as ledger:
                    ledger.hold(self._behind)
            recorder.add("run.started", self._started(), references.head if references else None)
            for reading, refs in references.readings if references else failures:
                recorder.add(reading.event, reading.fields, refs)
            if error:
                recorder.finish(tx, "failed", redact(str(error)))
            elif id := self._request.session:
                self._enter_session(tx, id)
                if references and not self._continued:
                    sessions.set_snapshot(tx, id, snapshot_of(references, self.bindings.bound))
            if references:
                texts.keep(tx, self._instance.name, references.bodies, now)

    def _enter_session(self, tx: Transaction, id: str) -> None:
        instance, run = self._instance, self._recorder.run
        agent, now = self._request.agent.name, run.started
        self.session = sessions.enter(
            tx, SessionRow(id, instance.name, agent, run.context, now, now)
        )
        check_owner(self.session, instance.name, self._request)

    def _started(self) -> dict[str, Any]:
        request = self._request
        return {
            "context": dict(request.context),
            "session": request.session,
            "notebook": request.notebook,
            "inputs": {name: redact(value) for name, value in request.inputs.items()},
            "commit": request.origin.commit,
            "bundle": request.origin.bundle,
            "agent_digest": request.agent.digest,
            "warnings": list(self.warnings),
        }
