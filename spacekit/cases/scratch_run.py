"""Run the real prompt and search on a store in memory, and see what an agent would get."""

import time
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from functools import cache, cached_property
from itertools import count

from spacekit.definitions.cases import Given, Search
from spacekit.definitions.catalog import Catalog
from spacekit.definitions.findings import errors
from spacekit.definitions.memory import Memory
from spacekit.runtime.bindings import bind_all, write_target
from spacekit.runtime.entries.changes import fact_from
from spacekit.runtime.entries.writer import Writer
from spacekit.runtime.instance import Instance, SearchModelChoice
from spacekit.runtime.prompt.parts import Prompt
from spacekit.runtime.prompt.selection import PromptSelector
from spacekit.runtime.recall.hit import RECALL_LIMIT
from spacekit.runtime.recall.match import Match
from spacekit.runtime.recall.modes import SearchModes
from spacekit.runtime.recall.query import Recall, recall
from spacekit.runtime.request import Caller, Delivery, checked_paths, request_for
from spacekit.runtime.tracing.audit import action
from spacekit.search.cache import IndexCache
from spacekit.search.passages import Passage, passages
from spacekit.store.drivers.sqlite import SqliteDatabase
from spacekit.store.drivers.sqlite_file import IN_MEMORY


class _ReadOnce(Catalog):
    def __init__(self, catalog: Catalog) -> None:
        super().__init__(catalog.source)
        self.parse_memory = cache(catalog.parse_memory)  # type: ignore[method-assign]
        self.parse_agent = cache(catalog.parse_agent)  # type: ignore[method-assign]


class ScratchSpace:
    """One version of a Space, for many scratch runs. Close it when they are done.

    Each run is an instance of its own, so they share no entries. They do share seeds' indexes.
    """

    def __init__(self, catalog: Catalog, models: SearchModelChoice) -> None:
        self.catalog, self._models = _ReadOnce(catalog), models
        self._database, self._indexes = SqliteDatabase(IN_MEMORY), IndexCache()
        self._numbers = count()
        self._passages: dict[str, list[Passage]] = {}

    def new_instance(self, now: datetime | None) -> Instance:
        """Its clock stands still."""
        seconds, (embedder, reranker) = now.timestamp() if now else time.time(), self._models
        name = f"scratch-{next(self._numbers)}"
        instance = Instance(
            name, self.catalog, self._database, lambda: seconds, embedder, reranker=reranker
        )
        instance.index_cache = self._indexes
        return instance

    def scope_keys(self, agent: str) -> list[str]:
        """What the agent's memories are kept apart by."""
        files = map(self.catalog.parse_memory, self.catalog.agent(agent).memories)
        usable = (file.draft for file in files if file and not errors(file.findings))
        return [key for memory in usable if memory for key in memory.scope or ()]

    def passages(self, memory: Memory) -> list[Passage]:
        if memory.name not in self._passages:
            self._passages[memory.name] = passages(memory)
        return self._passages[memory.name]

    def close(self) -> None:
        self._database.close()


class ScratchRun:
    """One run of an agent, with no trace. Each step raises what the real run would."""

    def __init__(
        self,
        scratch: ScratchSpace,
        caller: Caller,
        inputs: Mapping[str, str],
        now: datetime | None = None,
        paths: Sequence[str] = (),
    ) -> None:
        self._scratch, self._instance = scratch, scratch.new_instance(now)
        self._modes, catalog = SearchModes(self._instance), scratch.catalog
        delivery = Delivery(checked_paths(paths, catalog.source))
        self._request = request_for(catalog, caller, inputs, delivery)
        self.agent = self._request.agent
        self._bindings = bind_all(self._instance, self._request)
        self._bindings.require(self.agent)
        self._hits: dict[Search, list[Match]] = {}

    def start_with(self, given: Given) -> None:
        """Add an entry as a person would, so that no review or hook holds it back.

        Do so before asking for the prompt or a search, whose results are kept.
        """
        instance, own = self._instance, self._request
        context = {**own.context, **given.context}
        writer = given.agent or self.agent.name
        request = request_for(instance.catalog, Caller(writer, context, own.session))
        bindings = bind_all(instance, request)
        bindings.require(request.agent)
        binding, fact = bindings.bound[write_target(request.agent)], fact_from(given.fields)
        with action(instance, "case") as act:
            Writer(act.ledger, act.recorder, request, binding).apply([fact])

    @cached_property
    def prompt(self) -> Prompt:
        return PromptSelector(self._modes, self._request, self._bindings).select()

    def recall(self, search: Search) -> list[Match]:
        if search not in self._hits:
            query, limit, memory, mode, threshold = search
            asked = Recall(query, limit or RECALL_LIMIT, mode, memory, threshold=threshold)
            self._hits[search] = recall(self._modes, self.agent, self._bindings, asked)
        return self._hits[search]

    def readable_passages(self) -> Iterator[Match]:
        """Every passage of the read set."""
        for read in self.agent.reads:
            if read.name in self._bindings.bound:
                yield from self._passages_of(read.name)

    def shown_passages(self, prompt: Prompt) -> Iterator[Match]:
        """The passages that `prompt` has, with their scores where a search chose them."""
        for section, event, *_ in prompt.memories:
            if (hits := getattr(event, "hits", None)) is None:
                yield from self._passages_of(section.memory) if section.blocks else ()
            elif scores := {hit.id: hit.score for hit in hits if hit.source == "seed"}:
                by_id = {one.id: one for one in self._passages_of(section.memory)}
                yield from (by_id[id]._replace(score=score or 0.0) for id, score in scores.items())

    def _passages_of(self, name: str) -> Iterator[Match]:
        memory = self._bindings.bound[name].memory
        return (Match(memory, passage) for passage in self._scratch.passages(memory))
