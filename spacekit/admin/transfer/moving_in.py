"""One call of `remember_from`. Each context's facts are one run and one transaction.

No transaction spans the contexts, since that would hold up all writers. To keep all or none, every
context is first written and rolled back.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple, TextIO

import apsw

from spacekit.admin.entries.index_ahead import embed_entries, modes_of
from spacekit.admin.transfer.moving_in_formats import (
    FactFormat,
    FactRecord,
    Mem0Pages,
    RecordReader,
    SourceUsers,
    records_in,
)
from spacekit.core.errors import RefusedError, StoreError
from spacekit.core.text import canonical_json, count, one_line
from spacekit.core.times import to_datetime
from spacekit.definitions.canvas import Canvas
from spacekit.runtime.bindings import (
    Binding,
    bind_all,
    require_stated_scope,
    scope_values,
    write_target,
)
from spacekit.runtime.entries.changes import Fact, checked_key, fact_from
from spacekit.runtime.entries.entry import Remembered
from spacekit.runtime.entries.expiry import FOR_GOOD
from spacekit.runtime.entries.warnings import RunWarning
from spacekit.runtime.entries.write_set import WriteSet
from spacekit.runtime.erasure_records import ErasureCheck, Erasures
from spacekit.runtime.input_checks import checked_context
from spacekit.runtime.instance import Instance, Progress, log
from spacekit.runtime.recall.modes import SearchModes
from spacekit.runtime.request import Caller, Request, request_for
from spacekit.runtime.runs.start import RunStart
from spacekit.runtime.tracing.events import MemoryRefused
from spacekit.runtime.tracing.recorder import Recorder
from spacekit.store import entries, forgetting, overlays, proposals
from spacekit.store.database import Transaction
from spacekit.store.entries import KeyedWrite

_OUTCOMES = (
    *("added", "replaced", "duplicate", "superseded", "held"),
    *("expired", "left_out", "erased", "refused"),
)
_MOST_REFUSED = 1_000
"""After so many, a file that will be refused is read no further."""


@dataclass(frozen=True, order=True)
class RefusedRecord:
    """Why a record was refused. It never repeats the record's text."""

    record: int
    """Counted from 1."""
    line: int
    message: str
    help: str


@dataclass
class MovedIn:
    """What `remember_from` did, or would do."""

    dry_run: bool
    counts: dict[str, int]
    """The records by the outcome of their `remember`, or by why they have none."""
    contexts: int = 0
    runs: list[str] = field(default_factory=list)
    """One for each context that had something to write."""
    refused: list[RefusedRecord] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)


class MoveInOptions(NamedTuple):
    format: FactFormat
    fields: Mapping[str, str] | Mapping[int, str] | None
    dry_run: bool
    skip_invalid: bool
    ignore_erasures: bool
    progress: Progress | None
    on_result: Callable[[Remembered], object] | None


class _FileFact(NamedTuple):
    """A fact that waits to be written, with its place in the file."""

    number: int
    line: int
    fact: Fact
    folder: str


class _RolledBack(Exception):
    pass


class _EarlierWrites:
    """What an overlay has had under each key, so that a repeated import brings nothing back.

    It has the agent's own writes: live, in history, waiting or rejected, but none that was undone.
    """

    def __init__(self, tx: Transaction, binding: Binding, now: int, keys: Iterable[str]) -> None:
        """`keys` are those to ask about. Of a forgotten entry, only a fingerprint may be left."""
        found = [overlay.id for overlay in overlays.find(tx, binding.addresses)]
        self._by_key: defaultdict[str, list[KeyedWrite]] = defaultdict(list)
        for write in (
            *entries.keyed_writes(tx, found, binding.writers),
            *proposals.keyed_writes(tx, found, binding.writers, now),
        ):
            self._by_key[write.key].append(write)
        key_of = {
            forgetting.of_fact(address, writer, key, ""): key
            for key in keys
            for address, writer in binding.places()
        }
        known = forgetting.known(tx, binding.addresses[0].instance, key_of)
        self._forgotten = {key_of[fingerprint]: stated for fingerprint, stated in known.items()}

    def with_own_key(self, fact: Fact, folder: str, *, is_shared_in_file: bool) -> Fact:
        """Put the folder before a key that another namespace has too, as earlier imports did."""
        if not (fact.key and folder):
            return fact
        longer = f"{folder}/{fact.key}"
        namespaces = {_namespace(write.metadata) for write in self._by_key[fact.key]} - {None}
        if _namespace(fact.metadata) in namespaces:
            return fact
        if namespaces or is_shared_in_file or self._by_key[longer] or longer in self._forgotten:
            return fact._replace(key=checked_key(longer))
        return fact

    def has(self, fact: Fact) -> bool:
        """Whether this write or a later one is known. Without a date, only the text can tell."""
        writes = self._by_key[fact.key] if fact.key else []
        if (fact.stated or 0) <= self._forgotten.get(fact.key or "", -1):
            return True
        if fact.stated is None:
            return any(write.text == fact.text for write in writes)
        return any(write.stated >= fact.stated for write in writes)


def _namespace(metadata: str | None) -> object:
    return json.loads(metadata or "{}").get("namespace")


class _Spool:
    """Sorts more facts by context than memory holds, in a temporary SQLite file with no name."""

    def __init__(self) -> None:
        self._connection = apsw.Connection("")
        self._run("CREATE TABLE facts (context TEXT, body TEXT)")
        self._run("CREATE INDEX facts_by_context ON facts (context)")
        self._run("BEGIN")

    def add(self, context: str, fact: _FileFact) -> None:
        self._run("INSERT INTO facts VALUES (?, ?)", context, json.dumps(fact))

    def by_context(self) -> Iterator[tuple[str, list[_FileFact]]]:
        """Each context in order, with its facts as they were added."""
        context, after = "", "SELECT min(context) FROM facts WHERE context > ?"
        while context := self._run(after, context)[0][0]:
            bodies = self._run("SELECT body FROM facts WHERE context = ? ORDER BY rowid", context)
            facts = []
            for number, line, fields, folder in (json.loads(body) for (body,) in bodies):
                fact = Fact._make(fields)
                fact = fact._replace(replaces=tuple(fact.replaces))
                facts.append(_FileFact(number, line, fact, folder))
            yield context, facts

    def replace(self, context: str, facts: Iterable[_FileFact]) -> None:
        self._run("DELETE FROM facts WHERE context = ?", context)
        for fact in facts:
            self.add(context, fact)

    def close(self) -> None:
        self._connection.close()

    def _run(self, sql: str, *values: str) -> list[Any]:
        try:
            return self._connection.execute(sql, values).fetchall()
        except apsw.Error as error:
            message = f"Cannot write a temporary file: {error}."
            raise StoreError(message, "Free some space, or set TMPDIR.") from None


class MovingIn:
    def __init__(self, instance: Instance, common: Request, options: MoveInOptions) -> None:
        """`common` has what all runs share."""
        self._instance, self._common, self._options = instance, common, options
        today = to_datetime(instance.now()).date()
        self._reader = RecordReader(options.format, options.fields, today)
        self._is_foreign = options.format != "spacekit"
        self._memory = instance.catalog.bound(common.agent, write_target(common.agent)).value()
        self._users = SourceUsers(self._memory)
        self._counts, self._done = Counter(dict.fromkeys(_OUTCOMES, 0)), 0
        self._result = MovedIn(options.dry_run, {})
        self._warnings: dict[str, None] = {}
        self._erasures, self._check = Erasures(), ErasureCheck(options.ignore_erasures)
        self._embeds = False

    def run(self, file: TextIO) -> MovedIn:
        options, result = self._options, self._result
        with closing(_Spool()) as spool:
            self._read(file, spool)
            for context, facts in spool.by_context():
                result.contexts += 1
                spool.replace(context, self._rehearse(context, facts))
            result.refused.sort()
            if result.refused and not (options.dry_run or options.skip_invalid):
                raise self._refusal_of_all()
            self._embeds = not options.dry_run and self._try_model()
            for context, facts in () if options.dry_run else spool.by_context():
                self._write(context, facts)
            if self._check.overridden and not options.dry_run:
                with self._instance.database.write() as tx:
                    self._warnings |= dict.fromkeys(self._check.withdraw_overridden(tx))
        if not (result.contexts or result.refused or options.dry_run or self._is_foreign):
            self._trace_as_one_run()
        result.counts = dict(self._counts, refused=len(result.refused))
        result.warnings = [*self._users.warnings(), *self._warnings]
        for warning in result.warnings:
            log.warning("%s", one_line(warning))
        return result

    def _try_model(self) -> bool:
        """Whether to embed what is brought, so that no request has to."""
        modes = SearchModes(self._instance, logs=False)
        embeds = modes.try_model(modes_of(Canvas.load(self._instance.catalog), self._memory.name))
        self._warn([RunWarning(modes.notice)] if modes.notice else [])
        return embeds

    def _read(self, file: TextIO, spool: _Spool) -> None:
        options, pages = self._options, Mem0Pages()
        for number, (line, data) in enumerate(records_in(file, pages), 1):
            self._take_in(spool, number, line, data)
            is_hopeless = len(self._result.refused) >= _MOST_REFUSED
            if is_hopeless and not (options.dry_run or options.skip_invalid):
                raise self._refusal_of_all()
        self._reader.require_mapped_fields()
        if options.format == "mem0":
            pages.require_all()
            if left_out := (replaced := self._counts["left_out"]) + pages.relations:
                self._counts["left_out"] = left_out
                text = (
                    f"Left out: {count(replaced, 'record')} that mem0 has replaced, and "
                    f"{count(pages.relations, 'relation')} of its graph. What an earlier import "
                    "brought stays."
                )
                self._warn([RunWarning(text)])

    def _take_in(self, spool: _Spool, number: int, line: int, data: object) -> None:
        try:
            record = self._reader.read(data)
            context, fact = self._context_of(record), fact_from(record.item)
        except RefusedError as error:
            self._refuse(number, line, error)
            return
        require_stated_scope(self._memory, context)  # This refuses the file, not one record.
        if record.left_out:
            self._counts[record.left_out] += 1
            return
        fact = fact._replace(key_is_id=record.key_is_id)
        self._users.note(record, scope_values(self._memory, context))
        spool.add(canonical_json(context), _FileFact(number, line, fact, record.folder))

    def _context_of(self, record: FactRecord) -> dict[str, str]:
        common, own = self._common.scope_context, checked_context(record.context)
        if differing := [key for key in own if common.get(key, own[key]) != own[key]]:
            message = f"It has another '{differing[0]}' than the context that was given for all."
            raise RefusedError(message, "Give each key in one place.")
        context = common | own
        if missing := [key for key in self._memory.scope or () if key not in context]:
            raise RefusedError(
                f"The memory '{self._memory.name}' is kept apart by {missing[0]}, and it has none.",
                self._reader.how_to_give(missing[0]),
            )
        return context

    def _request(self, stored_context: str) -> Request:
        common = self._common
        caller = Caller.of_stored(common.agent.name, stored_context)
        caller = caller._replace(notebook=common.notebook, review=common.review)
        return request_for(self._instance.catalog, caller, common.inputs)

    def _rehearse(self, context: str, facts: list[_FileFact]) -> list[_FileFact]:
        """The facts that can be written, as `before_write` lets them pass."""
        instance, passed = self._instance, []
        try:
            request = self._request(context)
            bindings = bind_all(instance, request)
        except RefusedError as error:
            for one in facts:
                self._refuse(one.number, one.line, error)
            return []
        bindings.require(request.agent)
        recorder = Recorder(instance, agent=request.agent.name, context=request.scope_context)
        write_set = WriteSet(instance, request, bindings, recorder, self._warn)
        facts = self._not_yet_there(facts, write_set.binding) if self._is_foreign else facts
        for one in self._not_erased(facts, context, write_set.binding):
            try:
                passed.append(one._replace(fact=write_set.screen(one.fact)))
            except RefusedError as error:
                self._refuse(one.number, one.line, error)
        if write_set.rewrites:
            passed = self._not_erased(passed, context, write_set.binding)
        with suppress(_RolledBack), write_set.writer() as writer:
            facts, passed = passed, []
            for one in facts:
                try:
                    [written] = writer.apply([one.fact]).remembered
                except RefusedError as error:  # It has written nothing, so the others can go on.
                    self._refuse(one.number, one.line, error)
                    continue
                passed.append(one)
                self._counts.update([written.outcome] if self._options.dry_run else ())
            self._warn(writer.warnings)
            raise _RolledBack
        self._advance(len(facts))
        return passed

    def _not_erased(
        self, facts: list[_FileFact], context: str, binding: Binding
    ) -> list[_FileFact]:
        """A record goes by its source's date. One that has none counts as before any erasure."""
        with self._instance.database.read() as tx:
            self._erasures.catch_up(tx)
        if self._erasures.is_empty:
            return facts
        kept = []
        for one in facts:
            fact = one.fact
            said = [(fact.key, fact.text), (None, fact.text)]
            if fact.key and fact.is_moved_in:  # The same record, whatever it says now.
                said += [(fact.key, ""), (f"{one.folder}/{fact.key}", "")]
            covering = self._erasures.of_write(binding.places(), context, fact.stated or 0, said)
            if not self._check.keeps_out(covering):
                kept.append(one)
        self._counts["erased"] += len(facts) - len(kept)
        return kept

    def _not_yet_there(self, facts: list[_FileFact], binding: Binding) -> list[_FileFact]:
        """Oldest first, without what an earlier import brought, even if it has changed since."""
        with self._instance.database.read() as tx:
            keys = {key for one in facts for key in (one.fact.key, f"{one.folder}/{one.fact.key}")}
            earlier = _EarlierWrites(tx, binding, self._instance.now(), filter(None, keys))
        folders = defaultdict[str | None, set[str]](set)
        for one in facts:
            folders[one.fact.key].add(one.folder)
        new = []
        for one in sorted(facts, key=lambda one: one.fact.stated or 0):
            is_shared = len(folders[one.fact.key]) > 1
            try:
                fact = earlier.with_own_key(one.fact, one.folder, is_shared_in_file=is_shared)
            except RefusedError as error:
                self._refuse(one.number, one.line, error)
                continue
            if earlier.has(fact):
                self._counts["duplicate"] += 1
            else:
                days = fact.retention_days or FOR_GOOD  # The source may have lifted an expiry.
                new.append(one._replace(fact=fact._replace(is_moved_in=True, retention_days=days)))
        return new

    def _write(self, context: str, facts: list[_FileFact]) -> None:
        request = self._request(context)
        binding = bind_all(self._instance, request).bound[self._memory.name]
        if not (facts := self._not_erased(facts, context, binding)):  # Again, after the rehearsals.
            return
        recorder, start = self._start(request)
        self._warn(start.warnings)
        facts = self._not_erased(facts, context, binding)  # The run checks for later erasures.
        write_set = WriteSet(
            self._instance, request, start.bindings, recorder, self._warn, start.later_erasures
        )
        try:
            with write_set.writer() as writer:
                results = writer.apply(one.fact for one in facts).remembered
        except RefusedError as error:  # Another writer has changed the overlay since the rehearsal.
            reason = start.bindings.redact(error.message)
            _finish(recorder, MemoryRefused(self._memory.name, reason))
            kept = f"The facts of {len(self._result.runs):,} other contexts were kept."
            advice = f"{error.help} Then repeat this."
            raise RefusedError(f"{error.message} {kept}", advice) from None
        _finish(recorder)
        self._result.runs.append(recorder.run.id)
        self._counts.update(result.outcome for result in results)
        if on_result := self._options.on_result:
            for result in results:
                on_result(result)
        ids = [result.entry.id for result in results if self._embeds and not result.entry.held]
        for _ in embed_entries(self._instance, ids) if ids else ():
            self._advance(0)
        self._advance(len(facts))

    def _start(self, request: Request) -> tuple[Recorder, RunStart]:
        recorder = Recorder(
            self._instance,
            agent=request.agent.name,
            context=request.scope_context,
            keep_inputs_days=request.agent.keep_inputs_days,
        )
        return recorder, RunStart(self._instance, request, recorder, with_prompt=False)

    def _trace_as_one_run(self, refusal: MemoryRefused | None = None) -> None:
        """Trace a file that wrote nothing, if the context given for all is enough for a run."""
        with suppress(RefusedError):
            bind_all(self._instance, self._common)
            recorder, _ = self._start(self._common)
            _finish(recorder, refusal)
            self._result.runs.append(recorder.run.id)

    def _refusal_of_all(self) -> RefusedError:
        first, *others = self._result.refused
        message = f"Nothing was remembered, because of item {first.record}. {first.message}"
        help = f"{first.help} To go on without it, pass --skip-invalid."
        if others:
            number = f"{len(others) + 1:,} " if len(others) + 1 < _MOST_REFUSED else ""
            help += f" --dry-run lists all {number}that would be refused."
        self._trace_as_one_run(MemoryRefused(self._memory.name, message))
        error = RefusedError(f"Line {first.line}: {message}", help)
        error.item = first.record
        return error

    def _refuse(self, number: int, line: int, error: RefusedError) -> None:
        self._result.refused.append(RefusedRecord(number, line, error.message, error.help))

    def _warn(self, warnings: Iterable[RunWarning]) -> None:
        """Each text once, however many users it is true of."""
        self._warnings.update(dict.fromkeys(warning.text for warning in warnings))

    def _advance(self, records: int) -> None:
        """Each record counts half for its rehearsal, and half for its write."""
        self._done += records
        if self._options.progress:
            self._options.progress(self._done if self._options.dry_run else self._done // 2)


def _finish(recorder: Recorder, refusal: MemoryRefused | None = None) -> None:
    with recorder.transaction() as tx:
        if refusal:
            recorder.add(refusal)
        recorder.finish(tx, "failed" if refusal else "ok", "RefusedError" if refusal else None)
