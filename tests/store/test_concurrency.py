"""Many threads and processes on one store."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest

from spacekit import RefusedError, Space
from tests.support import notes_space, remember, write_files


def write_some(root, store, worker, barrier):
    barrier.wait()
    with Space.open(root, store) as space, space.run("a") as run:
        outcome = run.remember("The same text.").outcome
        for number in range(20):
            run.remember(f"Fact {number} of worker {worker}.")
    return outcome


@pytest.mark.slow
def test_processes_open_a_new_store_at_once_and_keep_every_entry(root, store):
    write_files(root, notes_space())
    spawn = multiprocessing.get_context("spawn")
    with spawn.Manager() as manager, ProcessPoolExecutor(6, spawn) as pool:
        barrier = manager.Barrier(6)
        jobs = [pool.submit(write_some, root, store, worker, barrier) for worker in range(6)]
        assert sorted(job.result() for job in jobs) == ["added"] + ["duplicate"] * 5
    with Space.open(root, store) as space:
        assert len(space.store.entries(limit=1000)) == 6 * 20 + 1


def test_threads_share_a_space_and_cannot_pass_max_entries(open_space):
    space = open_space(notes_space("max_entries: 50"))

    def attempt(number):
        try:
            return remember(space, f"Fact {number}.").outcome
        except RefusedError:
            return "full"

    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(attempt, range(80))) == ["added"] * 50 + ["full"] * 30


def test_threads_share_a_run(open_space):
    space = open_space(notes_space())
    with space.run("a") as run, ThreadPoolExecutor(8) as pool:
        list(pool.map(run.remember, map(str, range(40))))
    assert [event["seq"] for event in space.traces.events()] == list(range(1, 44))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_space_survives_a_fork(open_space):
    space = open_space(notes_space())
    remember(space, "Before.")
    if not (child := os.fork()):
        try:
            remember(space, "Child.")
            space.close()
        finally:
            os._exit(0)
    remember(space, "Parent.")
    os.waitpid(child, 0)
    remember(space, "After.")
    assert {entry.text for entry in space.store.entries()} == {
        "Before.",
        "Child.",
        "Parent.",
        "After.",
    }
