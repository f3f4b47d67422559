"""The start of a run: bind the agent's memories, select its prompt, and trace all that at once."""

from collections.abc import Callable, Mapping, Sequence

from spacekit.core import limits
from spacekit.core.credentials import redact
from spacekit.core.errors import SpacekitError, StoreError
from spacekit.core.text import listed, shortened
from spacekit.runtime.bindings import Bindings, bind_all
from spacekit.runtime.entries.warnings import RunWarning
from spacekit.runtime.erasure_records import Erasures
from spacekit.runtime.instance import Instance
from spacekit.runtime.prompt.parts import Prompt
from spacekit.runtime.prompt.selection import PromptSelector, read_failure
from spacekit.runtime.prompt.snapshots import PromptOrigin, PromptSnapshot
from spacekit.runtime.recall.modes import SearchModes
from spacekit.runtime.request import Request
from spacekit.runtime.tracing.events import PromptRefs, RunStarted
from spacekit.runtime.tracing.recorder import Recorder
from spacekit.store import sessions, traces
from spacekit.store.database import Transaction
from spacekit.store.ledger import Ledger
from spacekit.store.sessions import SessionRow

_MARGIN = 4_096
"""A secret that is cut is not found. So more is searched than is kept, and its end is dropped."""
_NO_ENTRIES = (
    "The entries of your memory cannot be read now, so they are missing below. Do not take that "
    "to mean that nothing was remembered.\n"
)


def _traced_paths(paths: Sequence[str], redact: Callable[[str], str]) -> list[str]:
    return [
        shortened(redact(path), limits.GLOB_CHARACTERS) for path in paths[: limits.TRACED_PATHS]
    ]


def _redacted_under(name: str, value: str, redact: Callable[[str], str]) -> str:
    """An input's name can say what it is, as `password` or `card` does."""
    label, text = f"{name}: ", redact(f"{name}: {value}")
    return text.removeprefix(label) if text.startswith(label) else redact(value)


def _traced_inputs(
    inputs: Mapping[str, str], redact: Callable[[str], str]
) -> tuple[dict[str, str], bool]:
    """The first 64 KB of their names and values, redacted, and whether that cut them."""
    kept, bytes_left = dict[str, str](), limits.TRACED_INPUT_BYTES
    for name, value in inputs.items():
        bytes_left -= len(name.encode())
        if bytes_left < 0:
            return kept, True
        is_whole = len(value) <= bytes_left + 2 * _MARGIN
        text = _redacted_under(name, value[: bytes_left + 2 * _MARGIN], redact)
        text = text if is_whole else text[:-_MARGIN]
        data = text.encode(errors="surrogatepass")
        if len(data) > bytes_left or not is_whole:
            kept[name] = data[:bytes_left].decode(errors="ignore")
            return kept, True
        kept[name] = data.decode(errors="surrogatepass")
        bytes_left -= len(data)
    return kept, False


def preview(instance: Instance, request: Request, with_entries: bool = True) -> str:
    """The prompt that a run would get now. Nothing is traced."""
    instance = instance if with_entries else instance.without_store
    bindings = bind_all(instance, request)
    bindings.require(request.agent)
    selector = PromptSelector(SearchModes(instance), request, bindings)
    prompt = selector.select()
    if not with_entries and request.agent.reads:
        prompt = prompt._replace(protocol=prompt.protocol + _NO_ENTRIES)
    return selector.delivered(prompt).text()


class RunStart:
    """Starts one run. If that fails, the trace says why before the error is raised."""

    def __init__(
        self, instance: Instance, request: Request, recorder: Recorder, with_prompt: bool
    ) -> None:
        self._instance, self._request, self._recorder = instance, request, recorder
        self.bindings = Bindings({}, {}, [])
        self.warnings: list[RunWarning] = []
        self.prompt: Prompt | None = None
        self.session: SessionRow | None = None
        self.later_erasures = Erasures()
        try:
            self._bind()
            if with_prompt:
                self._start_with_prompt()
            else:
                with recorder.transaction() as tx:
                    self.later_erasures.skip_earlier(tx)
                    self._trace_without_prompt()
                    self._enter_session(tx)
        except StoreError:
            raise
        except SpacekitError as error:
            with recorder.transaction() as tx:
                self._trace_without_prompt()
                recorder.finish(tx, "failed", redact(str(error)))
            raise

    def _bind(self) -> None:
        agent = self._request.agent
        self.bindings = bind_all(self._instance, self._request)
        self.bindings.require(agent)
        for finding in (*self._request.warnings, *self.bindings.warnings):
            self.warnings.append(RunWarning(f"{finding} {finding.help}"))
        for name, error in self.bindings.failed.items():
            self.warnings.append(RunWarning(f"The optional memory '{name}' was not read: {error}"))
        if agent.inputs and (extra := self._request.inputs.keys() - set(agent.inputs)):
            names = " or ".join(sorted(extra)) if len(extra) <= 20 else listed(sorted(extra))
            text = f"The agent '{agent.name}' has no input {names}, so it is not used."
            self.warnings.append(RunWarning(f"{text} Its inputs are {', '.join(agent.inputs)}."))

    def _start_with_prompt(self) -> None:
        # A client's hook has seconds to answer, so it waits for no download.
        modes = SearchModes(self._instance, wait=not self._request.delivery.hook, logs=False)
        selector = PromptSelector(modes, self._request, self.bindings)
        whole = selector.select()
        self.prompt = selector.delivered(whole)
        self.warnings += selector.warnings + ([RunWarning(modes.notice)] if modes.notice else [])
        snapshot, now = PromptSnapshot(self.prompt), self._instance.now()
        with self._recorder.transaction() as tx:
            self.later_erasures.skip_earlier(tx)
            if selector.stale_totals:
                with Ledger(tx, now) as ledger:
                    ledger.hold(selector.stale_totals)
            self._trace_start(snapshot.start, selector.source)
            for event, refs in snapshot.memories:
                self._recorder.add(event, refs)
            self._enter_session(tx)
            if self.session and not selector.continues_session:
                kept = snapshot if whole is self.prompt else PromptSnapshot(whole)
                stored = kept.for_session(self.bindings.bound, selector.source)
                sessions.set_snapshot(tx, self.session.id, stored)
                snapshot.texts |= kept.texts
            traces.keep_texts(tx, self._instance.name, snapshot.texts, now)

    def _trace_without_prompt(self) -> None:
        self._trace_start(None, PromptOrigin.of(self._request))
        for name in self.bindings.failed:
            self._recorder.add(read_failure(self._request.agent, self.bindings, name))

    def _trace_start(self, refs: PromptRefs | None, source: PromptOrigin) -> None:
        request = self._request
        inputs, cut = _traced_inputs(request.inputs, self.bindings.redact)
        event = RunStarted(
            context=dict(request.context),
            session=request.session,
            notebook=request.notebook,
            inputs=inputs,
            commit=source.commit,
            bundle=source.bundle,
            agent_digest=source.agent_digest,
            warnings=[warning.text for warning in self.warnings],
            inputs_cut=cut,
            review=request.review,
            paths=_traced_paths(request.delivery.paths, self.bindings.redact),
            hook=request.delivery.hook,
        )
        self._recorder.add(event, refs)

    def _enter_session(self, tx: Transaction) -> None:
        request, run = self._request, self._recorder.run
        if id := request.conversation:
            new = SessionRow(
                id, run.instance, request.agent.name, run.context, run.started, run.started
            )
            self.session = sessions.enter(tx, new)
            request.check_owner(self.session, run.instance)
