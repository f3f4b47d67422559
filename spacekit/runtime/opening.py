"""The start of a run: bind the agent's memories, read them, and record all that at once."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from spacekit.credentials import redact
from spacekit.definitions.agent import Agent
from spacekit.definitions.findings import DefinitionError, Finding
from spacekit.definitions.source import Origin
from spacekit.errors import SpacekitError, StoreError
from spacekit.runtime import prompt
from spacekit.runtime.bindings import Bindings, bind_all
from spacekit.runtime.context import SESSION
from spacekit.runtime.instance import Instance
from spacekit.runtime.reading import Reader, Reading, failure, kept, refs_of
from spacekit.runtime.recorder import Recorder
from spacekit.store import texts
from spacekit.store.ledger import Ledger


class Request(NamedTuple):
    """What a caller asked for, once it has been checked."""

    agent: Agent
    context: Mapping[str, str]
    inputs: Mapping[str, str]
    session: str | None
    origin: Origin
    warnings: tuple[Finding, ...]
    """Those of the agent's file."""

    @property
    def scope_context(self) -> dict[str, str]:
        """What scopes are resolved from: the context, and the session id under its own key."""
        return {**self.context, **({SESSION: self.session} if self.session else {})}


class Layout(NamedTuple):
    """The parts of a prompt."""

    instructions: str
    protocol: str
    readings: list[Reading]

    def render(self) -> str:
        sections = (reading.section for reading in self.readings)
        return prompt.render(self.instructions, self.protocol, sections)


class Opening:
    """Starts one run. If that fails, the trace says why before the error is raised."""

    def __init__(self, instance: Instance, request: Request, recorder: Recorder) -> None:
        self._instance, self._request, self._recorder = instance, request, recorder
        self._behind: list[int] = []
        self.bindings = Bindings({}, {}, [])
        self.warnings: list[str] = []

    def start(self, with_prompt: bool) -> Layout | None:
        try:
            self._bind()
            layout = self._read() if with_prompt else None
        except StoreError:
            raise
        except SpacekitError as error:
            self._record(None, error)
            raise
        self._record(layout)
        return layout

    def _bind(self) -> None:
        agent = self._request.agent
        self.bindings = bind_all(self._instance, agent, self._request.scope_context)
        failed = self.bindings.failed
        if required := [name for name in failed if not self._optional(name)]:
            raise DefinitionError(found for name in required for found in failed[name].findings)
        self._refuse_unbuilt()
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

    def _refuse_unbuilt(self) -> None:
        agent = self._request.agent
        unbuilt = [f"the tool '{tool}'" for tool in agent.tools if tool in ("forget", "files")]
        unbuilt += [f"load: {read.load}" for read in agent.reads if read.load != "full"]
        unbuilt += [f"mode: {read.mode}" for read in agent.reads if read.mode != "keyword"]
        if unbuilt:
            message = f"{agent.path} uses {unbuilt[0]}, which this release does not have."
            raise SpacekitError(message, "Take the setting out.")

    def _optional(self, name: str) -> bool:
        read = self._request.agent.read_of(name)
        return bool(read and read.optional)

    def _failure(self, name: str) -> Reading:
        return failure(name, str(self.bindings.failed[name]), self._optional(name))

    def _read(self) -> Layout:
        agent, bound = self._request.agent, self.bindings.bound
        with self._instance.database.read() as tx:
            reader = Reader(tx, agent, self._instance.now())
            readings = [
                reader.read(read, bound[read.name])
                if read.name in bound
                else self._failure(read.name)
                for read in agent.reads
            ]
        self._behind = reader.behind
        return Layout(agent.instructions, prompt.protocol(agent), readings)

    def _record(self, layout: Layout | None, error: SpacekitError | None = None) -> None:
        recorder, now = self._recorder, self._instance.now()
        bodies: dict[str, str] = {}
        with recorder.transaction() as tx:
            if layout:
                refs = {
                    "format": prompt.FORMAT,
                    "instructions": kept(layout.instructions, bodies),
                    "protocol": kept(layout.protocol, bodies),
                }
                recorder.add("run.started", self._started(), refs)
                for reading in layout.readings:
                    recorder.add(reading.event, reading.fields, refs_of(reading.section, bodies))
                texts.keep(tx, self._instance.name, bodies, now)
            else:
                recorder.add("run.started", self._started())
                for reading in map(self._failure, self.bindings.failed):
                    recorder.add(reading.event, reading.fields)
            with Ledger(tx, now) as ledger:
                for overlay in sorted(self._behind):
                    ledger.hold_id(overlay)
            if error:
                recorder.finish(tx, "failed", redact(str(error)))

    def _started(self) -> dict[str, Any]:
        request = self._request
        return {
            "context": dict(request.context),
            "session": request.session,
            "inputs": {name: redact(value) for name, value in request.inputs.items()},
            "commit": request.origin.commit,
            "bundle": request.origin.bundle,
            "agent_digest": request.agent.digest,
            "warnings": list(self.warnings),
        }
