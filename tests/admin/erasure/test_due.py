"""What should go is hidden when it is due, and is deleted without `prune`."""

import io
import json
import shutil
from datetime import timedelta
from pathlib import Path

import pytest

from spacekit import RefusedError, Space
from tests.stocked import ANN, FILES, exported, records
from tests.support import (
    FORGETTER,
    REPOSITORY,
    everything,
    index_is_true,
    notes_space,
    prompt_of,
    remember,
    shown,
    texts,
    write_files,
)


def go_on(space, clock, days):
    """Time passes, and then somebody else writes a little."""
    clock.advance(days=days)
    for _ in range(25):
        remember(space, "Life goes on.", context={"user": "other"})


def asked(space, run):
    started, recalled = (e for e in space.traces.events(run.id) if {"inputs", "query"} & {*e})
    return started["inputs"], recalled["query"]


def test_expired_forgotten_and_asked_texts_leave_the_file_by_themselves(root, tmp_path, clock):
    def stored():
        return b"".join(file.read_bytes() for file in tmp_path.glob("store.db*"))

    files = notes_space("scope: user", FORGETTER)
    with Space.open(write_files(root, files), tmp_path / "store.db", clock=clock) as space:
        with space.run("a", ANN, {"question": "zquasked"}) as run:
            run.remember_many(f"Filler {n}." for n in range(700))  # So that an index is stored.
            run.remember("zquexpired", retention_days=3)
            run.remember("zquearlier", "k")
            run.remember("zquforgotten", "k")
            run.remember("Replaced and kept.", "live")
            run.remember("Live.", "live")
            run.recall("zqusearched")
        remember(space, "zquproposed", "k", context=ANN, review=True)
        with space.run("a", ANN) as forgetting:
            forgetting.forget(key="k")
        go_on(space, clock, days=29)
        assert b"zquexpired" not in stored() and b"zquforgotten" in stored()
        go_on(space, clock, days=1)
        assert b"zqu" not in stored() and b"Replaced and kept." in stored()
        assert space.traces.replay(run.id).prompt == run.prompt and index_is_true(space)


@pytest.mark.usefixtures("only_prune_deletes")
def test_what_is_due_is_hidden_at_once_and_counted_as_overdue(open_space, clock):
    space = open_space(notes_space("", FORGETTER))
    with space.run("a", inputs={"question": "zqu?"}) as run:
        run.remember("zqu first", "k")
        id = run.remember("zqu second", "k").entry.id
        run.recall("zqu")
    with space.run("a") as forgetting:
        forgetting.forget(id)
    clock.advance(days=30, seconds=-1)
    assert len(space.store.history(id)) == 2 and space.store.stats().overdue == 0
    clock.advance(seconds=1)
    assert space.store.history(id) == space.store.removed() == []
    seen = space.traces.events(), space.traces.replay(forgetting.id), everything(space)
    assert "zqu" not in repr(seen) and space.store.stats().overdue == 4
    assert space.store.undo(forgetting.id).restored == []
    assert space.store.prune(dry_run=True) == space.store.prune()
    assert space.store.stats().overdue == 0


def test_an_undo_within_the_30_days_brings_an_entry_back_for_good(open_space, clock):
    space = open_space(notes_space("scope: user"))
    remember(space, "First.", "k", context=ANN)
    id = remember(space, "Second.", "k", context=ANN).entry.id
    space.store.forget(id)
    go_on(space, clock, days=29)
    space.store.undo(space.traces.runs(people=True)[0].id)
    go_on(space, clock, days=100)
    assert shown(prompt_of(space, context=ANN)) == ["Second."]
    assert texts(past.entry for past in space.store.history(id)) == ["First."]


def test_what_a_compaction_took_stays(open_space, clock):
    space = open_space(notes_space("scope: user"))
    with space.run("a", ANN) as run:
        run.remember_many(["Likes tea.", "likes tea"])
    space.store.compact("notes")
    go_on(space, clock, days=100)
    assert len(space.store.entries(context=ANN)) == 1
    assert "Likes tea." in everything(space) and "likes tea" in everything(space)


def test_neither_moving_in_nor_an_import_brings_back_what_was_forgotten(open_space, clock):
    def move_in():
        record = {"id": "m1", "memory": "zqu", "user_id": "ann", "created_at": "2029-01-01"}
        file = io.StringIO(json.dumps({"results": [record]}))
        return space.store.remember_from("a", file, format="mem0", map={"user_id": "user"})

    space = open_space(notes_space("scope: user"))
    assert move_in().counts["added"] == 1
    backup = exported(space).splitlines()
    space.store.forget(space.store.entries()[0].id)
    go_on(space, clock, days=31)
    assert "zqu" not in everything(space)
    assert move_in().counts["added"] == space.store.import_(backup)["entries"] == 0
    assert "zqu" not in everything(space)


@pytest.mark.parametrize("days", [None, 0, 90])
def test_an_agent_says_how_long_its_inputs_are_kept(open_space, clock, days):
    setting = "" if days is None else f", keep_inputs_days: {days}"
    agent = f"---\nmemory: {{read: notes, write: notes{setting}}}\n---\n"
    space = open_space(notes_space("scope: user", agent))
    with space.run("a", ANN, {"question": "Why?"}) as run:
        run.recall("tea")
    if days != 0:
        go_on(space, clock, days=(days or 30) - 1)
        assert asked(space, run) == ({"question": "Why?"}, "tea")
        go_on(space, clock, days=1)
    assert asked(space, run) == ({}, None) and "Why?" not in everything(space)
    replay = space.traces.replay(run.id)
    assert replay.complete and replay.prompt == run.prompt


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("kind", ["store", "export"])
def test_what_an_earlier_release_stored_stays_until_it_is_pruned(
    root, tmp_path, clock, kind, version
):
    fixtures, store = REPOSITORY / "tests/fixtures", tmp_path / "old.db"
    if kind == "store":
        shutil.copyfile(fixtures / f"store-v{version}.db", store)
    with Space.open(write_files(root, FILES), store, clock=clock) as space:
        if kind == "export":
            lines = Path(fixtures, f"export-v{version}.jsonl").read_text(encoding="utf-8")
            space.store.import_(lines.splitlines())
        before = records(exported(space))
        go_on(space.for_instance("other"), clock, days=60)
        assert records(exported(space, only_instance=True)) == before
        assert "When?" in everything(space) and "Lives in Bonn." in everything(space)
        space.store.prune(older_than=timedelta(30))
        assert "When?" not in everything(space) and "Lives in Bonn." not in everything(space)
        assert "Opens at 8." in everything(space)


@pytest.mark.parametrize("before", ["", "retention_days: 300"])
def test_a_lowered_retention_hides_at_once_and_can_be_taken_back(open_space, clock, before):
    first, second = (notes_space(f"scope: user\n{one}") for one in (before, "retention_days: 30"))
    space = open_space(first)
    remember(space, "Old tea.", context=ANN)
    clock.advance(days=40)
    remember(space, "New tea.", context=ANN)
    lowered = open_space(second)
    with lowered.run("a", ANN) as run:
        assert shown(run.prompt) == texts(run.recall("tea")) == ["New tea."]
        assert "left out" not in run.prompt
    assert texts(lowered.store.entries()) == ["New tea."]
    go_on(lowered, clock, days=1)
    assert lowered.store.prune(older_than=timedelta(hours=1))["entries"] == 0
    assert shown(prompt_of(open_space(first), context=ANN)) == ["Old tea.", "New tea."]
    lowered = open_space(second)
    planned = lowered.store.prune(apply_retention=True, dry_run=True)
    assert lowered.store.prune(apply_retention=True) == planned and planned["entries"] == 1
    assert shown(prompt_of(open_space(first), context=ANN)) == ["New tea."]


def test_a_write_does_not_replace_an_entry_that_is_only_hidden(open_space, clock):
    space = open_space(notes_space("max_entries: 2"))
    old = remember(space, "Old.", "k").entry
    clock.advance(days=40)
    with open_space(notes_space("retention_days: 30\nmax_entries: 1")).run("a") as run:
        with pytest.raises(RefusedError, match="no entry with that id"):
            run.remember("Corrected.", replaces=old.id)
        assert run.remember("New.", "k").outcome == "added"
    assert shown(prompt_of(open_space(notes_space()))) == ["Old.", "New."]
