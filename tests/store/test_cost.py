"""One user's upkeep does not grow with the store. The work is counted, and never timed."""

import os
import time
from contextlib import closing

import apsw
import pytest

from benchmarks.population import populate
from spacekit import Space
from tests.support import SAMPLE

USER = {"contract_id": "user-3"}
JOBS = {
    "list": lambda space, id: space.store.entries(context=USER),
    "show": lambda space, id: space.store.entries(memory="customer-notes", context=USER),
    "removed": lambda space, id: space.store.removed(context=USER),
    "overlays": lambda space, id: space.store.overlays(context=USER),
    "unclaimed": lambda space, id: space.store.overlays(unclaimed=True, limit=1),
    "trace": lambda space, id: space.traces.runs(context=USER),
    "trace a session": lambda space, id: space.traces.runs(session="user-3-0"),
    "trace an entry": lambda space, id: space.traces.runs(entry=id),
    "preview": lambda space, id: space.store.erase(context=USER, dry_run=True),
    "erase an entry": lambda space, id: space.store.erase(entry=id),
    "erase a session": lambda space, id: space.store.erase(context={"session": "user-3-0"}),
    "erase": lambda space, id: space.store.erase(context=USER),
    "follow": lambda space, id: follow_one_run(space),
}


def follow_one_run(space):
    with closing(space.traces.follow(interval=0)) as events:
        next(events)
        with space.run("support", USER) as run:
            next(event for event in events if event["run"] == run.id)


@pytest.mark.slow
def test_sqlite_does_no_more_for_one_user_in_a_larger_store(tmp_path, monkeypatch):
    steps, counts = [], {job: [] for job in JOBS}

    def count_steps(connection):
        connection.set_progress_handler(lambda: bool(steps.append(1)), 20)

    for users in (10, 200):
        populate(store := tmp_path / f"{users}.db", users)
        with monkeypatch.context() as patch, Space.open(SAMPLE, store) as space:
            patch.setattr(apsw, "connection_hooks", [count_steps])
            for number in range(users):
                space.run("support", {"contract_id": f"never closed {number}"})
            id = space.store.entries(context=USER)[-1].id
            for name, job in JOBS.items():
                steps.clear()
                job(space, id)
                counts[name].append(len(steps))
    assert sum(small for small, _ in counts.values()) > 500
    assert {name: pair for name, pair in counts.items() if pair[1] > 1.5 * pair[0] + 5} == {}


def test_a_run_that_only_reads_takes_at_most_2_kb(store, request):
    def size():
        space.close()
        if "://" not in store:
            return os.path.getsize(store)
        return request.getfixturevalue("postgres").size_of(store)

    sizes = []
    for runs in (100, 1000):
        with Space.open(SAMPLE, store) as space:
            for number in range(runs):
                space.run("support", {"contract_id": number}).close()
        sizes.append(size())
    assert (sizes[1] - sizes[0]) / 1000 <= 2000


@pytest.mark.slow
def test_an_import_into_postgresql_stops_scanning_its_entries_once_they_are_many(postgres):
    """A scan for each overlay would read half of them, on average, for each user."""
    users, store = 700, postgres.new_store()
    populate(store, users)
    table = f"relname = 'entries' AND schemaname = '{store.rpartition('=')[2]}'"
    counters = f"SELECT n_tup_ins, seq_tup_read FROM pg_stat_user_tables WHERE {table}"
    for _ in range(200):  # The server learns the counts once the connection has closed.
        [(inserted, scanned)] = postgres.sql(counters)
        if inserted:
            break
        time.sleep(0.05)
    assert scanned < users * inserted / 4
