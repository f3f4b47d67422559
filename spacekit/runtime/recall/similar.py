"""Find the entries that a text may repeat or make untrue: by shared words, and by meaning."""

from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from functools import lru_cache
from itertools import filterfalse

from spacekit.core.errors import RefusedError, StoreError
from spacekit.definitions.agent import Agent
from spacekit.runtime.bindings import Binding
from spacekit.runtime.entries.changes import checked_key, checked_text
from spacekit.runtime.entries.entry import Entry, EntryVersion, version_of
from spacekit.runtime.entries.warnings import RunWarning
from spacekit.runtime.entries.write_set import WriteSet
from spacekit.runtime.instance import Instance
from spacekit.runtime.recall.indexes import SearchFilter
from spacekit.runtime.recall.match import Match, SearchTarget
from spacekit.runtime.recall.modes import SearchModes
from spacekit.runtime.recall.nearest import Neighbours, entries_at, ordinary_closeness
from spacekit.runtime.recall.scoring import SearchedPart
from spacekit.runtime.recall.searching import search, with_snapshots
from spacekit.runtime.tracing.events import MemoryRecalled, TracedHit
from spacekit.runtime.tracing.recorder import Recorder
from spacekit.search.terms import stems
from spacekit.store import entries

_CANDIDATES = 100
_MOST_SIMILAR = 10
_MOST_HINTS = 3
_MOST_KINDS = 30
_TELLING_START = 500
"""The characters that tell a text's kind."""
_LEAST_CLOSENESS = 0.29
_STANDING_OUT = 1.15
"""Times the ordinary closeness. It is less than for a correction: a hint costs no room later."""


def only_own(binding: Binding) -> SearchFilter | None:
    """Limits a search to the entries that a run could replace."""
    return SearchFilter(writers=binding.writers) if binding.memory.shared else None


def similar(
    modes: SearchModes, agent: Agent, binding: Binding, fact: str | EntryVersion
) -> list[Match]:
    """The most similar first. A match's score is its `likeness` or its closeness in meaning."""
    read = agent.read_of(binding.memory.name)
    target = SearchTarget(
        binding, "keyword", 0.0, with_seed=False, only=only_own(binding), literal=True
    )
    target = target if read and read.mode == "keyword" else modes.settled(None, target)
    text = fact if isinstance(fact, str) else fact.text
    found = {match.id: match for match in _by_words(modes.instance, target, text)}
    for match in _by_meaning(modes.instance, target, fact) if target.mode != "keyword" else ():
        other = found.get(match.id, match)
        parts = {**other.parts, **match.parts}
        found[match.id] = match._replace(score=max(match.score, other.score), parts=parts)
    others = (match for match in found.values() if isinstance(fact, str) or match.id != fact.id)
    return sorted(others, key=lambda match: -match.score)


def _by_words(instance: Instance, target: SearchTarget, text: str) -> Iterator[Match]:
    words, target = stems(text), target._replace(mode="keyword", best_effort=True)
    for match in search(instance, [target], [(text, 1)], _CANDIDATES):
        its_terms = stems(match.item.text).keys()
        if score := likeness(words.keys(), its_terms):
            shared = [word for term, word in words.items() if term in its_terms]
            yield match._replace(score=round(score, 6), parts={"words": shared})


def _by_meaning(instance: Instance, target: SearchTarget, fact: str | EntryVersion) -> list[Match]:
    def find(parts: list[SearchedPart]) -> list[Match]:
        neighbours = Neighbours(instance, parts)
        if not neighbours.goes_by_meaning(fact if isinstance(fact, str) else fact.text):
            return []
        if isinstance(fact, str):
            nearest = neighbours.in_meaning_to(fact)
        else:
            nearest = neighbours.of_entries([fact]).get(fact.id, [])
        least = max(_LEAST_CLOSENESS, _STANDING_OUT * ordinary_closeness(nearest))
        return [
            Match(target.binding.memory, entry, one.closeness, {"semantic": one.closeness})
            for one, entry in entries_at(one for one in nearest if one.closeness >= least).items()
        ]

    return with_snapshots(instance, [target], find)


def varied(best_first: Sequence[Match]) -> list[Match]:
    """Reorder matches so that many of a kind, such as one note for each ticket, hide no other.

    Of those that are alike, the second counts half its score, the third a third, and so on.
    """
    seen_of_kind, weights = dict[frozenset[str], int](), []
    scores = sorted((match.score for match in best_first), reverse=True)  # Even if reranked.
    for match, score in zip(best_first, scores, strict=True):
        own = _stems_of(match.item.text[:_TELLING_START])
        related = filterfalse(own.isdisjoint, seen_of_kind)
        kind = next((first for first in related if likeness(first, own)), own)
        number = seen_of_kind.get(kind, 0) + 1
        if number > 1 or len(seen_of_kind) < _MOST_KINDS:
            seen_of_kind[kind] = number
        weights.append(score / number)
    return [best_first[at] for at in sorted(range(len(weights)), key=lambda at: -weights[at])]


@lru_cache(maxsize=4096)
def _stems_of(text: str) -> frozenset[str]:
    """Each run of a conversation meets much the same entries."""
    return frozenset(stems(text))


def likeness(one: Set[str], other: Set[str]) -> float:
    """The Dice overlap of two texts' search terms, or 0 if the texts are not alike.

    They are if they share more than half, or all but one term each: that is how a fact changes,
    as from "Lives in Berlin" to "Lives in Lisbon".
    """
    shared = len(one & other)
    overlap = 2 * shared / (len(one) + len(other)) if shared else 0.0
    return overlap if overlap > 0.5 or len(one) == len(other) == shared + 1 else 0.0


class OwnEntries:
    """A run's looks at the entries that it could replace: by key, and by likeness.

    An agent whose write set is not in its read set sees none of them. What is asked for is usually
    an entry's own key or text, and must go when that entry is erased. So the trace has the hits,
    and no query.
    """

    def __init__(
        self,
        instance: Instance,
        agent: Agent,
        write_set: WriteSet,
        recorder: Recorder,
        warn: Callable[[Iterable[RunWarning]], None],
    ) -> None:
        self._instance, self._agent = instance, agent
        self._write_set, self._recorder, self._warn = write_set, recorder, warn

    def with_key(self, key: object) -> Entry | None:
        agent = self._agent
        if not (checked := checked_key(key)):
            raise RefusedError("The key is empty.", "Pass the key that the entry was given.")
        if agent.write and not agent.reads_write_set:  # None would pass for "there is none".
            message = f"'{agent.write}' is not in the read set of the agent '{agent.name}'."
            raise RefusedError(message, f"Add it under `memory: read:` in {agent.path}.")
        found = self._write_set.with_key(checked) if agent.write else None
        entry, version = found or (None, 1)
        hits = [TracedHit.of_entry(entry.id, version, agent.write or "")] if entry else []
        self._trace("key", hits)
        return entry

    def similar(self, text: object) -> list[Match]:
        modes = SearchModes(self._instance, logs=False)
        matches = self._alike(modes, checked_text(text))[:_MOST_SIMILAR]
        self._trace("similar", [match.traced() for match in matches], modes.notice)
        return matches

    def similar_to(self, entry: Entry) -> list[Match]:
        """What to point out to the model that has just written `entry`.

        The write is done by now, so its reply must neither wait for a model nor fail for one.
        """
        with self._instance.database.read() as tx:
            rows = entries.current(tx, [entry.id]).values()
        modes, hints = SearchModes(self._instance, wait=False, logs=False), []
        for written in map(version_of, rows):
            try:
                hints = self._alike(modes, written)[:_MOST_HINTS]
            except StoreError:
                raise
            except Exception as error:  # noqa: BLE001  A caller's embedder may raise anything.
                modes.go_on_by_keyword(f"The embedder failed with {type(error).__name__}.")
                hints = self._alike(modes, written)[:_MOST_HINTS]
        if hints or modes.notice:
            self._trace("similar", [match.traced() for match in hints], modes.notice)
        return hints

    def _alike(self, modes: SearchModes, fact: str | EntryVersion) -> list[Match]:
        if not self._agent.reads_write_set:
            return []
        return similar(modes, self._agent, self._write_set.binding, fact)

    def _trace(self, mode: str, hits: list[TracedHit], notice: str | None = None) -> None:
        self._recorder.record(MemoryRecalled(None, self._agent.write, mode, hits, notice=notice))
        self._warn([RunWarning(notice)] if notice else [])
