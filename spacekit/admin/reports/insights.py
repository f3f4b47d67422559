"""What an author can learn from a memory's entries and searches: `space.insights`."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import date
from functools import lru_cache
from itertools import islice
from typing import Any, Generic, NamedTuple, TypeVar

from msgspec.json import decode

from spacekit.admin.entries.listing import only_live
from spacekit.admin.reports.alike_texts import groups_of
from spacekit.core.credentials import redact
from spacekit.core.errors import RefusedError
from spacekit.core.text import canonical_json, digest, shortened
from spacekit.core.times import GivenTime, checked_period
from spacekit.definitions.agent import MODES, Read
from spacekit.definitions.findings import FileError
from spacekit.definitions.memory import Memory
from spacekit.definitions.names import MEMORY
from spacekit.runtime.bindings import Renames
from spacekit.runtime.instance import Instance
from spacekit.runtime.prompt.searches import weighted_inputs
from spacekit.runtime.tracing.events import MemoryRead, MemoryRecalled, RunStarted, TracedHit
from spacekit.search.passages import passages
from spacekit.store import listing
from spacekit.store.entries import EntryFilter
from spacekit.store.listing import Selection
from spacekit.store.traces import EventRow, RunRow

_COMPARED_CHARACTERS = 2_000
"""Of a longer text, only the start counts."""
_SHOWN_CHARACTERS = 300
_MOST_WORDINGS = 5
_EVENT_TYPES = (RunStarted.type, MemoryRead.type, MemoryRecalled.type)

_SaidIn = TypeVar("_SaidIn")


@dataclass(frozen=True)
class Recurring:
    """Facts, or queries, that are alike."""

    text: str
    """The wording that the most scope values have."""
    scopes: int
    """How many scope values they come from."""
    count: int
    """How many entries, or searches, they are."""
    wordings: list[str]
    """The most common ones, `text` first."""

    @property
    def key(self) -> str:
        """Internal: stands for `text` in an address."""
        return digest(self.text)[:16]


class RecurringName(NamedTuple):
    """Names one `Recurring`, so that what it counts can be listed."""

    memory: str
    since: date | None
    key: str
    nth: int
    """Its place among those with that key, from 0. Long texts can start alike."""


@dataclass(frozen=True)
class UnusedPassage:
    """A passage or an example of the seed as it is now."""

    line: int
    end_line: int
    headings: list[str]
    text: str


@dataclass(frozen=True)
class Insights:
    memory: str
    path: str
    entries: int
    scopes: int
    """How many scope values those entries have."""
    searches: int
    shown_whole: int
    """How many prompts showed the seed, as it is now, from end to end."""
    unplaced_hits: int
    """Hits in the seed that an earlier release traced by line alone, so they count for none."""
    facts: list[Recurring]
    missed_queries: list[Recurring]
    unused_passages: list[UnusedPassage]
    """Those that no search returned. Empty if there was no search."""
    omitted: dict[str, int]
    """For each of the three lists, how many more items the limit left out."""

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)


class _Tally(Generic[_SaidIn]):
    """Counts what users said by its wording and its scope, with the scope's values taken out."""

    def __init__(self, keep_sources: bool = False) -> None:
        """Keeping where each text is from takes memory, and only `sources` needs it."""
        self._sources: dict[str, list[_SaidIn]] | None = {} if keep_sources else None
        self.count = 0
        self.scopes: dict[str, int] = {}
        """A number for each scope value."""
        self._said_in: dict[str, list[int]] = {}

    def add(self, text: str, scope: str, hidden: Mapping[str, str], source: _SaidIn) -> None:
        """Where `text` has one of the `hidden` values, its key takes its place."""
        text = " ".join(_without_values(text[:_COMPARED_CHARACTERS], hidden).split())
        self._said_in.setdefault(text, []).append(self.scopes.setdefault(scope, len(self.scopes)))
        self.count += 1
        if self._sources is not None:
            self._sources.setdefault(text, []).append(source)

    def recurring(self, min_scopes: int, limit: int) -> tuple[list[Recurring], int]:
        """The groups with the most scope values, and how many more have enough."""
        found = self._groups(min_scopes)
        return [_recurring(*one) for one in found[:limit]], max(len(found) - limit, 0)

    def sources(self, wanted: RecurringName) -> list[_SaidIn]:
        """Where the texts of one group are from. Empty if there is no such group any more."""
        alike = (group for group in self._groups(1) if _recurring(*group).key == wanted.key)
        _, _, texts = next(islice(alike, wanted.nth, None), (0, 0, []))
        return [source for text in texts for source in (self._sources or {})[text]]

    def _groups(self, min_scopes: int) -> list[tuple[int, int, list[str]]]:
        """For each: how many scope values it has, how many texts, and their wordings."""
        texts, said_in = list(self._said_in), list(self._said_in.values())
        weights, found = [len(set(scopes)) for scopes in said_in], []
        for group in groups_of(texts, weights):
            scopes = [scope for index in group for scope in said_in[index]]
            if (distinct := len(set(scopes))) >= min_scopes:
                group.sort(key=lambda i: (-weights[i], -len(said_in[i]), len(texts[i]), texts[i]))
                found.append((distinct, len(scopes), [texts[i] for i in group]))
        return sorted(found, key=lambda one: (-one[0], -one[1], one[2]))


def _recurring(scopes: int, count: int, texts: list[str]) -> Recurring:
    common = texts[:_MOST_WORDINGS]
    shown = list(dict.fromkeys(shortened(redact(text), _SHOWN_CHARACTERS) for text in common))
    return Recurring(shown[0], scopes, count, shown)


def _without_values(text: str, values: Mapping[str, str]) -> str:
    lower = text.lower()
    if not (present := [key for key, value in values.items() if value and value.lower() in lower]):
        return text
    present.sort(key=lambda key: -len(values[key]))  # One value may be a part of another.
    choices = "|".join(f"({_as_whole_word(values[key])})" for key in present)
    return re.sub(
        choices, lambda found: f"<{present[(found.lastindex or 1) - 1]}>", text, flags=re.I
    )


def _as_whole_word(value: str) -> str:
    """Finds 88 in "C88" but not in "1880", and ann in "ann's" but not in "annual"."""
    before, after = ("[0-9]" if end.isdigit() else "[a-z]" for end in (value[0], value[-1]))
    return f"(?<!{before}){re.escape(value)}(?!{after})"


class _TracedSearches:
    """What traced runs asked of one memory, and what came back."""

    def __init__(self, memory: Memory, renames: Renames, keep_sources: bool) -> None:
        self._memory, self._renames = memory, renames
        self.count = self.shown_whole = self.unplaced_hits = 0
        self.missed = _Tally[EventRow](keep_sources)
        self.returned: set[str] = set()
        """The fingerprints of passages."""

    def add(self, run: RunRow, events: Sequence[EventRow]) -> None:
        """Take in one run's events of the `_EVENT_TYPES`."""
        reads = [(e, decode(e.data, type=MemoryRead)) for e in events if e.type == MemoryRead.type]
        own = [(row, read) for row, read in reads if read.memory in self._memory.names]
        for row, read in own:
            self._add_read(run, row, read, events[0])
        # A run without a prompt has not traced its read set, so the agent's file stands in.
        in_read_set = bool(own if reads else self._read_of(run))
        answered = set[str | None]()
        for row in (row for row in events if row.type == MemoryRecalled.type):
            recall = decode(row.data, type=MemoryRecalled)
            if not self._searched_here(recall, in_read_set):
                continue
            self._add_search(recall.hits)
            if recall.hits:
                answered.add(recall.query)
            elif recall.query and recall.query not in answered:  # Else it is past the last page.
                self._add_miss(run, row, recall.query)

    def _add_read(self, run: RunRow, row: EventRow, read: MemoryRead, start: EventRow) -> None:
        if read.load in ("full", "auto"):
            self.shown_whole += read.digest == self._memory.digest
        elif read.load == "relevant" and (read.hits or not read.notice):
            self._add_search(read.hits or ())
        elif read.load == "follow-up" and read.hits:
            self._add_search(read.hits)
        elif read.load == "relevant" and (asked := self._matched_inputs(run, start)):
            self._add_search(())
            self._add_miss(run, row, asked)

    def _matched_inputs(self, run: RunRow, start: EventRow) -> str:
        inputs: dict[str, str] = json.loads(start.data).get("inputs", {})
        agent, read = self._renames.agent(run.agent or ""), self._read_of(run)
        if agent and read:
            return " ".join(text for text, _ in weighted_inputs(agent, read, inputs))
        return " ".join(inputs.values())

    def _read_of(self, run: RunRow) -> Read | None:
        agent = self._renames.agent(run.agent or "")
        return agent.read_of(self._memory.name) if agent else None

    def _searched_here(self, recall: MemoryRecalled, in_read_set: bool) -> bool:
        if recall.mode not in (None, *MODES):  # A look by key, for similar entries or at a file.
            return False
        if recall.memory:
            with suppress(FileError):
                return MEMORY.name(str(recall.memory)) in self._memory.names
        return in_read_set or any(hit.memory in self._memory.names for hit in recall.hits)

    def _add_search(self, hits: Sequence[TracedHit]) -> None:
        self.count += 1
        for hit in hits:
            if hit.source == "seed" and hit.memory in self._memory.names:
                if hit.passage:
                    self.returned.add(hit.passage)
                else:
                    self.unplaced_hits += 1

    def _add_miss(self, run: RunRow, row: EventRow, query: str) -> None:
        # A run that was erased while it was open may have traced more words since.
        if query.strip() and not run.erased:
            context = json.loads(run.context)
            scope = canonical_json([context.get(key) for key in self._memory.scope or ()])
            self.missed.add(query, scope, context, row)


class InsightsPass:
    """One pass over a memory's entries, and over the traces. It only reads."""

    def __init__(
        self, instance: Instance, name: str, since: GivenTime | None, keep_sources: bool = False
    ) -> None:
        self.memory = instance.catalog.memory(name)
        start = checked_period(instance.now(), since).since
        self.said = _Tally[str](keep_sources)
        self.searches = _TracedSearches(self.memory, Renames(instance.catalog), keep_sources)
        if instance.database.is_new():
            return
        wanted = Selection(instance.name, self.memory.names, entry_filter=EntryFilter(since=start))
        values_of = lru_cache(json.loads)
        with instance.database.read() as tx:
            live, now = only_live(tx, instance, wanted), instance.now()
            for scope, id, text in listing.entry_texts(tx, live, _COMPARED_CHARACTERS):
                self.said.add(text, scope, values_of(scope), id)
            for run, events in listing.traced_runs(tx, instance.name, start, _EVENT_TYPES):
                self.searches.add(run, [event.as_shown(now) for event in events])


def insights(
    instance: Instance, name: str, since: GivenTime | None, min_scopes: int, limit: int
) -> Insights:
    for argument, number in ("min_scopes", min_scopes), ("limit", limit):
        if type(number) is not int or number < 1:
            message = f"`{argument}` must be a whole number from 1."
            raise RefusedError(message, "Pass one such as 5.")
    survey = InsightsPass(instance, name, since)
    memory, said, searches = survey.memory, survey.said, survey.searches
    facts, more_facts = said.recurring(min_scopes, limit)
    missed, more_missed = searches.missed.recurring(1, limit)
    unused = [
        UnusedPassage(passage.line, passage.end_line, list(passage.headings), passage.text)
        for passage in (passages(memory) if searches.count else ())
        if passage.fingerprint not in searches.returned
    ]
    return Insights(
        memory=memory.name,
        path=memory.path,
        entries=said.count,
        scopes=len(said.scopes),
        searches=searches.count,
        shown_whole=searches.shown_whole,
        unplaced_hits=searches.unplaced_hits,
        facts=facts,
        missed_queries=missed,
        unused_passages=unused[:limit],
        omitted={
            "facts": more_facts,
            "missed_queries": more_missed,
            "unused_passages": len(unused[limit:]),
        },
    )
