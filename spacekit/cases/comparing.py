"""Try cases and traced runs on two versions of a Space, and see which passages come and go."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Literal, NamedTuple

from spacekit.authoring.case_results import CaseEffect, MovedPassage, RunsEffect, RunsPassage
from spacekit.authoring.diff.compare import Diff, compare, versions_meant
from spacekit.cases.running import failures_of, scratch_run_of
from spacekit.cases.scratch_run import ScratchRun, ScratchSpace
from spacekit.core import limits
from spacekit.core.credentials import redact
from spacekit.core.errors import RefusedError, SpacekitError
from spacekit.definitions.agent import MODES
from spacekit.definitions.canvas import Canvas
from spacekit.definitions.cases import Case, Search, read_cases
from spacekit.definitions.catalog import Catalog, given_name
from spacekit.definitions.names import MEMORY, SESSION
from spacekit.definitions.sources.folder import FolderSource
from spacekit.definitions.sources.git import RefSource
from spacekit.runtime.instance import Instance, SearchModelChoice
from spacekit.runtime.prompt.selection import seed_prompt_size
from spacekit.runtime.recall.hit import RECALL_LIMIT
from spacekit.runtime.recall.match import Match
from spacekit.runtime.request import Caller
from spacekit.runtime.tracing.events import MemoryRead, MemoryRecalled, RunStarted
from spacekit.runtime.tracing.stored_events import events_from
from spacekit.search.passages import Passage
from spacekit.store import traces
from spacekit.store.database import Transaction
from spacekit.store.traces import RunFilter, RunRow

_Through = Literal["prompt", "recall"]
_PassagesGiven = dict[tuple[int, str], tuple[_Through, str, Passage]]
"""Passages with their ids, by the number of the step that gave each and by its words."""


class RunQueries(NamedTuple):
    """What a traced run asked of memory. It holds users' words, which must reach no report."""

    agent: str
    inputs: tuple[tuple[str, str], ...] | None
    """None if the run built no prompt."""
    searches: tuple[Search, ...]
    paths: tuple[str, ...] = ()
    is_whole: bool = True
    """False if the trace no longer has its inputs or a query."""


def last_runs(instance: Instance, number: int) -> dict[str, RunQueries]:
    """By id, newest first. It only reads, and does not create a store that is missing."""
    if type(number) is not int or not 1 <= number <= limits.RUNS_TRIED:
        message = f"The number of runs must be from 1 to {limits.RUNS_TRIED:,}."
        raise RefusedError(message, "Pass one such as 200.")
    if instance.database.is_new():
        return {}
    with instance.database.read() as tx:
        found = traces.runs(tx, instance.name, RunFilter(people=False), number)
        return {run.id: _queries_of(tx, run, instance.now()) for run in found}


def _queries_of(tx: Transaction, run: RunRow, now: int) -> RunQueries:
    inputs, paths, prompted, searches = {}, [], False, []
    events = events_from(tx, run, traces.events_of(tx, run.id), now)
    for event in events:
        if event["type"] == RunStarted.type:
            inputs, paths = event["inputs"], event.get("paths", [])
        elif event["type"] == MemoryRead.type:
            prompted = True
        elif event["type"] == MemoryRecalled.type and (event["query"] or "").strip():
            # The trace has the hits, and not the limit that was asked for.
            limit = max(len(event["hits"]), RECALL_LIMIT)
            mode = event["mode"] if event["mode"] in MODES else None
            searches.append(Search(event["query"], limit, event["memory"], mode))
    given = tuple(inputs.items()) if prompted else None
    is_whole = not any(event.get("text_removed") for event in events)
    return RunQueries(
        run.agent or "", given, tuple(dict.fromkeys(searches)), tuple(paths), is_whole
    )


def diff_with_effects(
    folder: Path,
    old: str,
    new: str | None,
    runs: Mapping[str, RunQueries] | None,
    models: SearchModelChoice,
) -> Diff:
    """Compare the Space at `folder` in two commits, or in one commit and the work tree."""
    old, new = versions_meant(folder, old, new)
    with (
        closing(RefSource(folder, old)) as older,
        closing(FolderSource(folder) if new is None else RefSource(folder, new)) as newer,
        closing(ScratchSpace(Catalog(older), models)) as before,
        closing(ScratchSpace(Catalog(newer), models)) as after,
    ):
        diff = compare(before.catalog, after.catalog, seed_prompt_size)
        effects = _Effects(diff, before, after)
        cases = tuple(effects.cases())
        return replace(diff, cases=cases, runs=None if runs is None else effects.runs(runs))


class _Effects:
    def __init__(self, diff: Diff, old: ScratchSpace, new: ScratchSpace) -> None:
        self._old, self._new = old, new
        self._old_memories = {one.name: one.old_name for one in diff.memories if one.old_name}
        self._new_memories = {old: new for new, old in self._old_memories.items()}
        old_agents = {one.name: one.old_name for one in diff.agents}
        self._affected = {
            one.agent: old_agents.get(one.agent) or one.agent for one in diff.affected
        }
        """The agents that the change reaches, each with its name in the older version."""
        self._new_agents = {old: new for new, old in self._affected.items()}

    def cases(self) -> Iterator[CaseEffect]:
        for agent in self._affected:
            for case in read_cases(self._new.catalog.source, agent).cases:
                passed, before = _try_case(self._old, self._as_earlier(case))
                passes, after = _try_case(self._new, case)
                moved = () if before is None or after is None else _moved(before, after)
                if moved or passed != passes:
                    yield CaseEffect(agent, case.name, passed, passes, moved)

    def _as_earlier(self, case: Case) -> Case:
        """With the names that the older version has."""
        agents = self._affected
        return case._replace(
            agent=agents[case.agent],
            given=tuple(
                one._replace(agent=agents.get(one.agent or "", one.agent)) for one in case.given
            ),
            recalls=tuple(
                one._replace(search=_renamed(one.search, self._old_memories))
                for one in case.recalls
            ),
        )

    def runs(self, runs: Mapping[str, RunQueries]) -> RunsEffect:
        canvas = Canvas.load(self._new.catalog)
        moved_for = cache(partial(self._moved_for, canvas))
        different, not_tried, runs_of = [], [], dict[MovedPassage, list[str]]()
        for id, asked in runs.items():
            if (moved := moved_for(asked)) is None:
                not_tried.append(id)
            elif moved:
                different.append(id)
                for passage in moved:
                    runs_of.setdefault(passage, []).append(id)
        ranked = sorted(runs_of.items(), key=lambda pair: -len(pair[1]))
        passages = tuple(RunsPassage(**vars(one), runs=tuple(ids)) for one, ids in ranked)
        return RunsEffect(len(runs) - len(not_tried), tuple(different), tuple(not_tried), passages)

    def _moved_for(self, new: Canvas, asked: RunQueries) -> tuple[MovedPassage, ...] | None:
        """None if it cannot be tried. The reason is dropped, since it may quote a user."""
        agent = new.agent_once_named(self._new_agents.get(asked.agent, asked.agent))
        if not agent or agent.name not in self._affected:
            return () if agent else None
        if not asked.is_whole:
            return None
        try:
            before = _passages_for_run(
                self._old, self._affected[agent.name], asked, self._old_memories
            )
            after = _passages_for_run(self._new, agent.name, asked, self._new_memories)
        except SpacekitError:
            return None
        return _moved(before, after)


def _renamed(search: Search, names: Mapping[str, str]) -> Search:
    name = search.memory and given_name(MEMORY, search.memory)
    return search._replace(memory=name and names.get(name, name))


def _try_case(scratch: ScratchSpace, case: Case) -> tuple[bool, _PassagesGiven | None]:
    """Whether it passes, and what it gets. That is None if it cannot run, and `test` says why."""
    try:
        run = scratch_run_of(scratch, case)
        given = _passages_given(run, bool(case.prompt), [check.search for check in case.recalls])
        return not any(failures_of(run, case)), given
    except SpacekitError:
        return False, None


def _passages_for_run(
    scratch: ScratchSpace, agent: str, asked: RunQueries, names: Mapping[str, str]
) -> _PassagesGiven:
    """There are no entries, so any value will do for a scope."""
    context = {key: "any" for key in scratch.scope_keys(agent) if key != SESSION}
    caller = Caller(agent, context, session="any")
    run = ScratchRun(scratch, caller, dict(asked.inputs or ()), paths=asked.paths)
    return _passages_given(
        run, asked.inputs is not None, [_renamed(one, names) for one in asked.searches]
    )


def _passages_given(
    run: ScratchRun, with_prompt: bool, searches: Sequence[Search]
) -> _PassagesGiven:
    steps: list[tuple[_Through, Iterable[Match]]] = [("recall", run.recall(s)) for s in searches]
    if with_prompt:
        steps.insert(0, ("prompt", run.shown_passages(run.prompt)))
    return {
        (step, "".join(match.item.searched.split())): (through, match.id, match.item)
        for step, (through, matches) in enumerate(steps)
        for match in matches
        if isinstance(match.item, Passage)
    }


def _moved(before: _PassagesGiven, after: _PassagesGiven) -> tuple[MovedPassage, ...]:
    sides: list[tuple[Literal["lost", "gained"], _PassagesGiven, _PassagesGiven]]
    sides = [("lost", before, after), ("gained", after, before)]
    moved = (
        MovedPassage(change, through, id, tuple(map(redact, one.headings)), redact(one.text))
        for change, own, other in sides
        for key, (through, id, one) in own.items()
        if key not in other
    )
    return tuple(dict.fromkeys(moved))
