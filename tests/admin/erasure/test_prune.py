"""Removing what has expired, on every store."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta

import pytest

from spacekit import Space
from spacekit.store.drivers.location import database_at
from tests.support import (
    WRITER,
    everything,
    index_is_true,
    notes_space,
    prompt_of,
    remember,
    shown,
    write_files,
)


@pytest.mark.usefixtures("only_prune_deletes")
def test_prune(open_space, clock):
    space = open_space(notes_space("retention_days: 10"))
    with space.run("a", session="s") as old:
        old.remember_many([{"text": f"Expired {n}.", "key": str(n % 600)} for n in range(700)])
        old.forget(old.remember("Expired and forgotten.").entry.id)
        old.remember("Renewed.")
    notebook = space.notebooks.create("a", retention_days=1)
    remember(space, "Expired in a notebook.", notebook=notebook.id)
    clock.advance(days=9)
    remember(space, "Renewed.")
    clock.advance(days=1)
    expected = {"entries": 601, "history": 101, "notebooks": 1, "runs": 0, "sessions": 0}
    expected |= {"proposals": 0, "inputs": 0}
    assert space.store.prune(dry_run=True) == expected
    assert (
        space.store.prune(progress=lambda done: remember(space, "Written meanwhile.")) == expected
    )
    assert "Expired" not in everything(space)
    assert not space.traces.replay(old.id).complete
    assert shown(prompt_of(space)) == ["Renewed.", "Written meanwhile."]
    counts = space.store.prune(older_than=timedelta(days=5))
    assert (counts["runs"], counts["sessions"]) == (3, 1)
    assert all(space.traces.replay(run.id).complete for run in space.traces.runs(limit=3))


def test_prune_keeps_the_trace_of_a_long_run_that_still_writes(open_space, clock):
    space = open_space(notes_space())
    space.run("a")  # As if its process had died.
    with space.run("a") as run:
        clock.advance(days=9)
        run.remember("Fresh.")
        for dry_run in (True, False):
            assert space.store.prune(older_than=timedelta(days=7), dry_run=dry_run)["runs"] == 1
    replay = space.traces.replay(run.id)
    assert (replay.prompt, replay.events) == (run.prompt, run.events)


def test_an_interrupted_prune_is_traced(open_space, clock):
    def interrupt(done):
        raise KeyboardInterrupt

    space = open_space(notes_space("retention_days: 1"))
    remember(space, "Fact.")
    clock.advance(days=1)
    with pytest.raises(KeyboardInterrupt):
        space.store.prune(progress=interrupt)
    [event] = space.traces.events()
    assert (event["type"], event["counts"]["entries"]) == ("store.pruned", 1)


def test_a_run_locks_overlays_in_the_order_that_prune_does(root, postgres, clock):
    names, store = [f"m{number}" for number in range(8)], postgres.new_store()
    files = {"agents/all.agent.md": f"---\nmemory: {{read: [{', '.join(names)}]}}\n---\n"}
    for name in names:
        files[f"memory/{name}.memory.md"] = "---\nshared: true\nretention_days: 1\n---\n"
        files[f"agents/{name}.agent.md"] = WRITER.replace("notes", name)
    with (
        Space.open(write_files(root, files), store, clock=clock) as space,
        closing(database_at(store, None)) as database,
        ThreadPoolExecutor(1) as pool,
    ):
        for name in names:
            space.run(name).remember_many(f"Fact {number}." for number in range(101))
        clock.advance(days=1)
        with database.write() as tx:
            first, *rest = tx.run("SELECT id FROM overlays ORDER BY address")
            tx.run("SELECT 1 FROM overlays WHERE id = ? FOR UPDATE", first)
            started = pool.submit(prompt_of, space, "all")
            while not (started.done() or postgres.sql("SELECT 1 FROM pg_locks WHERE NOT granted")):
                time.sleep(0.01)
            tx.many("SELECT 1 FROM overlays WHERE id = ? FOR UPDATE NOWAIT", rest)
        assert shown(started.result()) == []


@pytest.mark.parametrize("scope", ["session", "[user, session]"])
@pytest.mark.usefixtures("only_prune_deletes")
def test_a_pruned_session_takes_what_is_scoped_to_it(open_space, clock, scope):
    space, seven = open_space(notes_space(f"scope: {scope}")), {"user": "7"}
    for name in ("default", "other"):
        space.for_instance(name).overlay("notes", "a", seven, session="old").add(f"Of {name}.")
    notebook = space.notebooks.create("a", seven, session="old", key="k")
    remember(space, "In a notebook.", context=seven, session="old", notebook=notebook.id)
    remember(space, "Waits.", context=seven, session="old", review=True)
    for session in ("old", "new"):
        with space.run("a", seven, session=session) as run:
            run.remember_many(
                ["Said twice.", "Said twice.", {"text": "Brief.", "retention_days": 1}]
            )
        clock.advance(days=5)
    planned = space.store.prune(older_than=timedelta(7), dry_run=True)
    assert space.store.prune(older_than=timedelta(7)) == planned
    assert (planned["sessions"], planned["entries"], planned["notebooks"]) == (1, 5, 1)
    assert shown(prompt_of(space, context=seven, session="old")) == []
    assert shown(prompt_of(space, context=seven, session="new")) == ["Said twice."]
    assert space.review.pending() == space.notebooks.list() == []
    assert "Of other." in everything(space) and index_is_true(space)


def test_what_is_scoped_to_a_session_that_is_long_gone_goes_too(open_space, clock):
    space = open_space(notes_space("scope: session"))
    for session in ("gone", "recent"):
        space.overlay("notes", "a", session=session).add(f"Of {session}.")
        clock.advance(days=5)
    planned = space.store.prune(older_than=timedelta(7), dry_run=True)
    assert space.store.prune(older_than=timedelta(7)) == planned
    assert [entry.text for entry in space.store.entries()] == ["Of recent."]
