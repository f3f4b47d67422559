"""What the record of an erasure says, and which writes it covers.

A record covers what its filter matches and was stated no later than the erasure, even if it was
moved in afterwards. Imports, copies, moving in and runs that are still open all ask here.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct, to_builtins
from msgspec.json import Decoder

from spacekit.core.text import canonical_json, count, digest, listed
from spacekit.core.times import iso, to_datetime
from spacekit.definitions.names import SESSION
from spacekit.store import forgetting
from spacekit.store.context_index import HashedPair
from spacekit.store.database import Transaction
from spacekit.store.deleting import erasures
from spacekit.store.deleting.erasures import ALL_INSTANCES, ErasureRow
from spacekit.store.proposals import ProposalRow
from spacekit.store.rows import Address, Row, parts_in


class ErasedEntry(Struct, forbid_unknown_fields=True, omit_defaults=True):
    """An entry that was erased by its id. Only that is known if the store did not have it."""

    id: str
    parts: tuple[str, ...] = ()
    """The entries that had been merged into it."""
    merges: tuple[str, ...] = ()
    """The entries that it had been merged into. Only those of their versions were erased."""
    runs: tuple[str, ...] = ()
    """Those that wrote it, and so lost their inputs and queries."""
    fingerprints: tuple[int, ...] = ()
    """Of each version and of what it said, by which a copy or a repeat is known."""
    memory: str | None = None
    scope: dict[str, int] = {}
    """With `memory`, where its copies would be. It is hashed as a context is."""


class ErasureTarget(Struct, forbid_unknown_fields=True, omit_defaults=True):
    """The filter of an erasure. With no field set, it is that of `erase --all`."""

    context: dict[str, int] = {}
    """Each key, with a hash in place of its value."""
    memories: tuple[str, ...] = ()
    agents: tuple[str, ...] = ()
    entry: ErasedEntry | None = None
    exact: bool = False
    """As `Selection.exact`."""

    @property
    def is_everything(self) -> bool:
        return not (self.context or self.memories or self.agents or self.entry)

    def as_row(self, instance: str, time: int) -> ErasureRow:
        text = canonical_json(to_builtins(self))
        return ErasureRow(digest(text)[:32], instance, time, text)


_decode = Decoder(ErasureTarget).decode


class ErasureRecord(NamedTuple):
    row: ErasureRow
    target: ErasureTarget

    @classmethod
    def of(cls, row: ErasureRow) -> "ErasureRecord":
        return cls(row, _decode(row.target))

    def is_for(self, instance: str) -> bool:
        return self.row.instance in (ALL_INSTANCES, instance)

    def matches(self, memory: str | None, agent: str | None, contexts: Sequence[str]) -> bool:
        """By all of the filter but its entry. One of the stored `contexts` must match whole."""
        target = self.target
        return (
            (not target.memories or memory in target.memories)
            and (not target.agents or agent in target.agents)
            and any(map(self._has_context, contexts))
        )

    def _has_context(self, stored: str) -> bool:
        wanted = self.target.context
        has_more = self.target.exact and json.loads(stored).keys() - {SESSION, *wanted}
        return _hashes(stored).issuperset(wanted.values()) and not has_more


def hashed_context(context: Mapping[str, str]) -> dict[str, int]:
    return {key: HashedPair.of(key, value).hash for key, value in context.items()}


@lru_cache(maxsize=1024)
def _hashes(stored_context: str) -> frozenset[int]:
    return frozenset(hashed_context(json.loads(stored_context)).values())


class Erasures:
    """Some records, indexed so that asking costs the same with ten thousand as with one."""

    def __init__(self, records: Iterable[ErasureRecord] = ()) -> None:
        self.is_empty = True
        self._last_number = 0
        self._by_pair = defaultdict[int, list[ErasureRecord]](list)
        """Each is under one pair of its context."""
        self._without_context: list[ErasureRecord] = []
        self._of_entries: list[ErasureRecord] = []
        self._by_fingerprint = defaultdict[int, list[ErasureRecord]](list)
        self._by_run = defaultdict[str, list[ErasureRecord]](list)
        self._by_id: dict[str, defaultdict[str, list[ErasureRecord]]] = {}
        """For each instance that was asked about."""
        for record in records:
            self._add(record)

    def skip_earlier(self, tx: Transaction) -> None:
        """Have `catch_up` pass over all that the store has now."""
        erasures.check_last_number(tx, lambda number: setattr(self, "_last_number", number))

    def catch_up(self, tx: Transaction, then: Callable[[], None] = lambda: None) -> None:
        """Learn of the erasures since the last call, and call `then` after each.

        To save a round trip, they may arrive only with the result of the transaction's next query.
        """

        def take(number: int, row: ErasureRow) -> None:
            self._last_number = number
            self._add(ErasureRecord.of(row))
            then()

        erasures.check_after(tx, self._last_number, take)

    def _add(self, record: ErasureRecord) -> None:
        self.is_empty = False
        if entry := record.target.entry:
            self._of_entries.append(record)
            self._by_id.clear()
            for fingerprint in entry.fingerprints:
                self._by_fingerprint[fingerprint].append(record)
            for run in entry.runs:
                self._by_run[run].append(record)
        elif pairs := record.target.context.values():
            # A tenant's pair is in many records, and a user's in few.
            rarest = min(pairs, key=lambda pair: len(self._by_pair.get(pair, ())))
            self._by_pair[rarest].append(record)
        else:
            self._without_context.append(record)

    def of_caller(
        self, instance: str, agent: str | None, context: str, time: int, memory: str | None = None
    ) -> list[ErasureRecord]:
        """The records that cover a run or a session or, given its `memory`, a notebook."""
        found = self._by_context([context])
        return _covering(found, instance, time, memory, agent, [context])

    def of_version(
        self, address: Address, row: Row | ProposalRow, original: tuple[str, str] | None = None
    ) -> list[ErasureRecord]:
        """`original` is the instance and the id of the entry that the row is a new copy of."""
        parts = parts_in(row.merged_from)
        contexts = [row.context, *(part.context for part in parts)]
        found = list(self._by_context(contexts))
        if self._of_entries:
            by_id = self._ids_in(address.instance)
            own_id = row.entry if isinstance(row, ProposalRow) else row.id
            for id in {row.id, own_id, *(part.id for part in parts)}:
                found += by_id.get(id, ())
            found += self._ids_in(original[0]).get(original[1], ()) if original else ()
            found += self._by_fingerprint.get(forgetting.of_version(address, row), ())
        # No export has the record of `erase --all`, so it must not cover what was moved in since.
        found = [r for r in found if not r.target.is_everything or row.written <= r.row.time]
        return _covering(found, address.instance, row.stated, address.memory, row.agent, contexts)

    def of_write(
        self,
        places: Iterable[tuple[Address, str]],
        context: str,
        time: int,
        said: Sequence[tuple[str | None, str]],
    ) -> list[ErasureRecord]:
        """Those that cover a new write of what is `said`: keys, each with a text or "" for any.

        `places` has each name of its overlay with each name of its writer.
        """
        covering = []
        for address, writer in places:
            found = list(self._by_context([context]))
            for key, text in said if self._of_entries else ():
                fingerprint = forgetting.of_fact(address, writer, key, text)
                found += self._by_fingerprint.get(fingerprint, ())
            covering += _covering(found, address.instance, time, address.memory, writer, [context])
        return covering

    def of_inputs(self, instance: str, run: str) -> list[ErasureRecord]:
        """The erasures of entries that this run wrote, for which it lost its inputs."""
        return [record for record in self._by_run.get(run, ()) if record.is_for(instance)]

    def _by_context(self, contexts: Iterable[str]) -> Iterator[ErasureRecord]:
        yield from self._without_context
        for pair in {pair for context in contexts for pair in _hashes(context)}:
            yield from self._by_pair.get(pair, ())

    def _ids_in(self, instance: str) -> Mapping[str, list[ErasureRecord]]:
        if instance not in self._by_id:
            by_id = self._by_id[instance] = defaultdict(list)
            for record in self._of_entries:
                for id in _ids_of(record, instance):
                    by_id[id].append(record)
        return self._by_id[instance]


def _ids_of(record: ErasureRecord, instance: str) -> list[str]:
    """Those of an erased entry and its parts, and those that their copies have in this instance."""
    entry = record.target.entry
    ids = [entry.id, *entry.parts] if entry else []
    return ids + [forgetting.id_of_copy(instance, id) for id in ids]


def _covering(
    found: Iterable[ErasureRecord],
    instance: str,
    time: int,
    memory: str | None,
    agent: str | None,
    contexts: Sequence[str],
) -> list[ErasureRecord]:
    return [
        record
        for record in found
        if time <= record.row.time
        and record.is_for(instance)
        and record.matches(memory, agent, contexts)
    ]


class ErasureCheck:
    """For a job that brings data in: it says what stays out, or notes what the job overrides."""

    def __init__(self, ignore_erasures: bool) -> None:
        self._ignore = ignore_erasures
        self.overridden: set[ErasureRow] = set()

    def keeps_out(self, covering: Sequence[ErasureRecord]) -> bool:
        if self._ignore:
            self.overridden.update(record.row for record in covering)
        return bool(covering) and not self._ignore

    def withdraw_overridden(self, tx: Transaction) -> list[str]:
        """Delete the records that were overridden. Returns a warning, if there were any."""
        erasures.withdraw(tx, self.overridden)
        if not self.overridden:
            return []
        times = sorted(iso(to_datetime(row.time)) for row in self.overridden)
        return [
            f"{count(len(times), 'erasure was', 'erasures were')} overridden and withdrawn, made "
            f"at {listed(times)}. Erase again whoever was meant to stay erased."
        ]
