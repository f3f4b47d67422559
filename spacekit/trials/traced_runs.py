"""What recent runs asked of memory, to ask it again of another version of the Space."""

from typing import NamedTuple

from spacekit import limits
from spacekit.definitions.agent import MODES
from spacekit.definitions.cases import Search
from spacekit.errors import RefusedError
from spacekit.runtime.instance import Instance
from spacekit.runtime.recall.hit import RECALL_LIMIT
from spacekit.runtime.tracing.events import MemoryRead, MemoryRecalled, RunStarted
from spacekit.runtime.tracing.stored_events import events_from
from spacekit.store import traces
from spacekit.store.database import Transaction
from spacekit.store.traces import RunFilter, RunRow


class Asked(NamedTuple):
    """It holds users' words, which must not reach any report."""

    agent: str
    inputs: tuple[tuple[str, str], ...] | None
    """None if the run built no prompt."""
    searches: tuple[Search, ...]
    paths: tuple[str, ...] = ()
    is_whole: bool = True
    """False if the trace no longer has its inputs or a query."""


def last_runs(instance: Instance, number: int) -> dict[str, Asked]:
    """By id, newest first. It only reads, and does not create a store that is missing."""
    if type(number) is not int or not 1 <= number <= limits.RUNS_TRIED:
        message = f"The number of runs must be from 1 to {limits.RUNS_TRIED:,}."
        raise RefusedError(message, "Pass one such as 200.")
    if instance.database.is_new():
        return {}
    with instance.database.read() as tx:
        found = traces.runs(tx, instance.name, RunFilter((), {})._replace(people=False), number, 0)
        return {run.id: _asked(tx, run, instance.now()) for run in found}


def _asked(tx: Transaction, run: RunRow, now: int) -> Asked:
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
    return Asked(run.agent or "", given, tuple(dict.fromkeys(searches)), tuple(paths), is_whole)
