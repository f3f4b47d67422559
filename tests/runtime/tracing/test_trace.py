"""Recording, finding and replaying runs, on every store."""

from datetime import UTC, datetime

from spacekit.runtime.prompt import selection
from tests.support import (
    EIGHT,
    SEVEN,
    everything,
    notes_space,
    prompt_of,
    remember,
    shown,
)


def test_events_are_the_same_live_and_stored(open_space):
    space, heard = open_space(notes_space("scope: user")), []
    with space.run("a", context={"user": 7}, on_event=heard.append) as run:
        entry = run.remember("Fact.").entry
        run.call("remember", {"text": " "})
    assert heard == run.events == space.traces.events(run.id) == space.traces.events()
    started, read, remembered, refused, finished = heard
    assert [event["seq"] for event in heard] == [1, 2, 3, 4, 5]
    assert {(e["v"], e["run"], e["instance"], e["agent"]) for e in heard} == {
        (1, run.id, "default", "a")
    }
    assert started["context"] == {"user": "7"}
    assert (read["memory"], read["shown"], read["omitted"], read["characters"]) == (
        "notes",
        0,
        0,
        6,
    )
    assert read["digest"] == space.memory("notes").digest
    assert (remembered["entry"], remembered["text"]) == (entry.id, "Fact.")
    assert (refused["type"], refused["reason"]) == ("memory.refused", "The text is empty.")
    assert (finished["type"], finished["status"]) == ("run.finished", "ok")


def test_traces_filter_and_find_who_saw_an_entry(open_space, clock):
    space = open_space(notes_space("scope: user"))
    entry = remember(space, "Bad fact.", context=SEVEN).entry
    clock.advance(days=1)
    saw, other = space.run("a", SEVEN, session="s"), space.run("a", EIGHT)

    def found(**filters):
        return [run.id for run in space.traces.runs(**filters)]

    assert found(entry=entry.id) == found(context=SEVEN) == [saw.id, entry.run]
    assert found(session="s") == [saw.id]
    assert found(since=datetime.fromtimestamp(clock(), UTC), agent="a") == [other.id, saw.id]
    assert found(until=datetime.fromtimestamp(clock() - 1, UTC)) == [entry.run]


def test_replay_survives_changes_and_upgrades(open_space, monkeypatch):
    space = open_space(notes_space())
    kept, gone = remember(space, "Tea.", "k").entry, remember(space, "Private.").entry
    with space.run("a") as run:
        run.remember("Coffee.", key="k")
    space.store.forget(kept.id)
    space = open_space({"memory/notes.memory.md": "Other.", "agents/a.agent.md": "Other."})
    monkeypatch.setattr(selection, "protocol_for", lambda agent: "Reworded.")
    replay = space.traces.replay(run.id)
    assert (replay.prompt, replay.events, replay.complete) == (run.prompt, run.events, True)
    space.store.erase(entry=gone.id)
    replay = space.traces.replay(run.id)
    assert not replay.complete and shown(replay.prompt) == ["Tea.", ""]
    assert f"{gone.id[:7]} [erased or pruned]" in replay.prompt


def test_a_run_costs_no_copy_of_its_prompt(open_space):
    space = open_space(notes_space() | {"memory/notes.memory.md": "A long seed. " * 10_000})
    for _ in range(10):
        prompt_of(space)
    assert len(everything(space)) < 1.2 * len(space.memory("notes").seed)
