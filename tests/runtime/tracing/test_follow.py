"""Following a trace, and finding the runs of one entry."""

import pytest

from spacekit import Space
from spacekit.runtime.tracing.events import FileEdited
from spacekit.runtime.tracing.recorder import Recorder
from spacekit.runtime.tracing.stored_events import poll_runs
from spacekit.store.traces import RunFilter
from tests.support import EIGHT, SEVEN, notes_space, prompt_of, remember, transaction, types


@pytest.fixture
def space(open_space):
    return open_space(notes_space("scope: user"))


def follower(instance, **filters):
    """A function that returns the events that are new since its last call."""
    steps = poll_runs(instance, RunFilter(**filters))
    next(steps)
    return lambda: list(next(steps))


@pytest.mark.parametrize("skew", [-86400, -180, 180])
def test_a_writers_clock_does_not_matter(space, instance, root, store, clock, skew):
    new = follower(instance, context=SEVEN)
    with Space.open(root, store, clock=lambda: clock() + skew) as skewed:
        for writer, user in [(skewed, SEVEN), (space, EIGHT), (space, SEVEN), (skewed, SEVEN)]:
            with writer.run("a", user) as run:
                run.remember("Fact.")
            expected = run.events if user == SEVEN else []
            assert new() == expected
    assert new() == []


def test_a_run_that_was_idle_for_days_is_still_followed(space, instance, clock):
    with space.run("a", SEVEN) as run:
        clock.advance(days=3)
        new = follower(instance)
        run.remember("Late.")
        assert types(new()) == ["memory.remembered"]


def test_events_are_followed_after_the_latest_ones_were_deleted(space, instance):
    remember(space, "Fact.", context=SEVEN)
    new = follower(instance)
    space.store.erase(everything=True)
    assert types(new()) == ["store.erased"]


@pytest.mark.postgres
@pytest.mark.parametrize("store", ["postgres"], indirect=True)
def test_an_event_that_commits_after_later_ones_is_followed(space, instance):
    new, slow = follower(instance), Recorder(instance, actor="olga")
    with slow.transaction() as tx:
        slow.add(FileEdited("path", "changed"))
        slow.finish(tx, "ok")
        tx.run("SELECT 1")
        space.run("a", SEVEN, prompt=False).close()
        assert types(new()) == ["run.started", "run.finished"]
        assert new() == []
    assert types(new()) == ["file.edited", "run.finished"]
    assert new() == []


@pytest.mark.postgres
@pytest.mark.parametrize("store", ["postgres"], indirect=True)
def test_events_from_another_servers_dump_are_not_followed_again(space, instance):
    remember(space, "Dumped.", context=SEVEN)
    with transaction(space) as tx:
        tx.run("UPDATE events SET arrival = txid_current() + 2")
    new = follower(instance)
    for _ in range(3):
        with space.run("a", EIGHT) as run:
            pass
        assert new() == run.events


def test_an_entrys_runs_are_found_with_or_without_a_context(space):
    def runs():
        return {run.id for run in space.traces.runs(entry=entry.id)}

    entry = remember(space, "Fact.", context=SEVEN).entry
    with space.run("a", SEVEN | {"ticket": 1}) as reader:
        prompt_of(space, context=EIGHT)
    edit = space.store.edit(entry.id, "Edited.").run
    space.store.erase(context={"ticket": 1})
    assert runs() == {entry.run, reader.id, edit}
    space.store.erase(entry=entry.id)
    assert runs() == {entry.run, reader.id, edit, space.traces.runs(limit=1)[0].id}
