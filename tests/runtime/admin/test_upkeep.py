"""Listing, correcting, undoing, replaying, pruning and erasing, on every store."""

import io
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from spacekit import NotFoundError, RefusedError, Space
from spacekit.runtime.prompt import rendering as prompt
from spacekit.store.location import database_at
from tests.support import (
    GITHUB_TOKEN,
    WRITER,
    cli,
    cli_json,
    json_lines,
    notes_space,
    prompt_of,
    remember,
    shown,
    write_files,
)

FORGETTER = "---\nmemory: {read: notes, write: notes, tools: [remember, forget]}\n---\n"
SEVEN, EIGHT = {"user": "7"}, {"user": "8"}


def texts(entries):
    return [entry.text for entry in entries]


def everything(space):
    space.store.export(copy := io.StringIO())
    return copy.getvalue()


def test_listing_filters_and_pages(open_space, clock):
    space = open_space(notes_space("scope: user") | {"agents/b.agent.md": WRITER})
    first = remember(space, "Likes 100% tea.", context=SEVEN).entry
    clock.advance(seconds=1)  # Overlays have no order within one instant.
    remember(space, "Likes coffee.", "drink", context=EIGHT)
    clock.advance(seconds=1)
    remember(space, "Is new.", agent="b", context=SEVEN)
    listed = space.store.entries
    assert texts(listed(context=SEVEN)) == ["Is new.", "Likes 100% tea."]
    assert texts(listed(agent="a", limit=1, offset=1)) == ["Likes 100% tea."]
    assert texts(listed(text="DRINK")) == ["Likes coffee."]
    assert listed(text="%") == listed(run=first.run) == [first]
    assert listed(memory="other") == open_space(instance="other").store.entries() == []


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        (notes_space("scope: user"), "scope has changed"),
        (notes_space("shared: true"), "`shared` has changed"),
        ({"agents/a.agent.md": "No memory."}, "no longer binds"),
    ],
)
def test_unclaimed_entries_are_pointed_out(open_space, files, reason):
    space = open_space(notes_space())
    remember(space, "Fact.")
    assert space.store.overlays(unclaimed=True) == []
    [overlay] = open_space(files).store.overlays(unclaimed=True)
    assert reason in overlay.unclaimed and overlay.entries == 1


def test_the_entries_of_a_spaces_last_memory_can_be_unclaimed(open_space, root):
    space = open_space(notes_space())
    remember(space, "Fact.")
    (root / "memory/notes.memory.md").unlink()
    [overlay] = space.store.overlays(unclaimed=True)
    assert overlay.unclaimed == "there is no memory 'notes'"


def test_edit_and_forget_are_events_with_their_actor(open_space, monkeypatch):
    space = open_space(notes_space())
    entry = remember(space, "Tea.", "drink").entry
    with pytest.raises(RefusedError, match="credential"):
        space.store.edit(entry.id, GITHUB_TOKEN)
    with pytest.raises(NotFoundError):
        open_space(instance="other").store.forget(entry.id)
    edited = space.store.edit(entry.id, "Coffee.", actor="kim")
    assert (edited.id, edited.key, edited.actor) == (entry.id, "drink", "kim")
    [event] = space.traces.events()
    assert (event["type"], event["actor"], event["text"]) == ("memory.edited", "kim", "Coffee.")
    monkeypatch.setenv("SPACEKIT_ACTOR", "lee")
    space.store.forget(entry.id)
    assert space.traces.events()[0]["actor"] == "lee"
    history = [(past.entry.text, past.how) for past in space.store.history(entry.id)]
    assert history == [("Tea.", "edited"), ("Coffee.", "forgotten")]
    assert [past.entry.text for past in space.store.removed()] == ["Coffee."]
    assert shown(prompt_of(space)) == []


def test_the_forget_tool_stays_in_its_own_overlay(open_space):
    files = notes_space("scope: user\nshared: true", FORGETTER) | {"agents/b.agent.md": WRITER}
    space = open_space(files)
    others = [
        remember(space, "Of b.", agent="b", context=SEVEN),
        remember(space, "Of 8.", context=EIGHT),
    ]
    with space.run("a", SEVEN) as run:
        plain = run.remember_many(["Plain.", {"text": "Keyed.", "key": "k"}])[0].entry
        for arguments in [{}, {"key": "none"}, *({"id": one.entry.id} for one in others)]:
            assert run.call("forget", arguments).refused
        assert "Forgot" in run.call("forget", {"id": plain.id, "key": ""})
        assert "Forgot" in run.call("forget", {"key": "k"})
    assert sorted(texts(space.store.entries())) == ["Of 8.", "Of b."]
    assert space.run("b", SEVEN).call("forget", {"id": others[0].entry.id}).refused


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
    assert found(until=datetime.fromtimestamp(clock(), UTC)) == [entry.run]


def test_undo_takes_back_one_run(open_space, clock):
    space = open_space(notes_space("retention_days: 10"))
    with space.run("a") as run:
        run.remember_many(
            [{"text": "Tea.", "key": "drink"}, "Repeated.", {"text": "X.", "key": "x"}]
        )
    before = prompt_of(space)
    clock.advance(days=2)
    with space.run("a") as bad:
        added = bad.remember("Added.").entry
        bad.remember_many([{"text": "Gin.", "key": "drink"}, {"text": "Rum.", "key": "drink"}])
        bad.remember("Repeated.")
        bad.forget(key="x")
        bad.remember("A new X.", key="x")
        bad.forget(bad.remember("Fleeting.").entry.id)
    assert len(space.store.undo(bad.id, dry_run=True).restored) == 3
    assert prompt_of(space) != before
    undone = space.store.undo(bad.id)
    assert added.id in undone.removed and undone.left == {}
    assert prompt_of(space) == before
    again = space.store.undo(bad.id)
    assert (again.removed, again.restored, prompt_of(space)) == ([], [], before)
    clock.advance(days=8)
    assert shown(prompt_of(space)) == []


def test_undo_leaves_what_was_changed_since(open_space):
    space = open_space(notes_space())
    remember(space, "Old.", "gone")
    with space.run("a") as bad:
        again, edited, dropped = (r.entry for r in bad.remember_many(["Again.", "Edit.", "Drop."]))
        bad.forget(key="gone")
    later = remember(space, "Again.").entry.run
    remember(space, "New.", "gone")
    space.store.edit(edited.id, "Edited.", actor="kim")
    space.store.forget(dropped.id)
    undone = space.store.undo(bad.id)
    assert (undone.removed, undone.restored, len(undone.left)) == ([], [], 4)
    assert later in undone.left[again.id] and "kim" in undone.left[edited.id]
    assert shown(prompt_of(space)) == ["Again.", "New.", "Edited."]


def test_undo_keeps_to_max_entries_and_can_be_finished_later(open_space):
    space = open_space(notes_space("max_entries: 2"))
    gone = remember(space, "Tea.", "drink").entry
    remember(space, "Rice.", "food")
    with space.run("a") as bad:
        bad.remember("Gin.", key="drink")
        bad.forget(key="drink")
        bad.remember("Mud.", key="food")
    filler = remember(space, "Filler.").entry
    assert "max_entries is 2" in space.store.undo(bad.id).left[gone.id]
    assert shown(prompt_of(space)) == ["Rice.", "Filler."]
    space.store.forget(filler.id)
    assert space.store.undo(bad.id).restored == [gone.id]
    assert shown(prompt_of(space)) == ["Tea.", "Rice."]


def test_undo_loses_nothing_to_a_limit_that_was_lowered(open_space):
    space = open_space(notes_space())
    remember(space, "Tea.", "drink")
    remember(space, "Rice.")
    bad = remember(space, "Gin.", "drink").entry.run
    assert open_space(notes_space("max_entries: 1")).store.undo(bad).left == {}
    assert shown(prompt_of(space)) == ["Tea.", "Rice."]


@pytest.mark.parametrize("shared", ["true", "false"])
def test_undo_sees_what_was_remembered_again_under_new_names(open_space, root, shared):
    space = open_space(notes_space(f"shared: {shared}"))
    old = remember(space, "Tea.", "drink").entry
    with space.run("a") as bad:
        bad.forget(key="drink")
    for path in notes_space():
        (root / path).unlink()
    memory = f"---\nrenamed_from: notes\nshared: {shared}\n---\n"
    agent = "---\nrenamed_from: a\nmemory: {read: facts, write: facts}\n---\n"
    write_files(root, {"memory/facts.memory.md": memory, "agents/b.agent.md": agent})
    new = remember(space, "Coffee.", "drink", "b").entry
    assert new.id in space.store.undo(bad.id).left[old.id]
    assert shown(prompt_of(space, "b")) == ["Coffee."]


def test_nothing_that_an_undone_run_wrote_counts_again(open_space):
    space = open_space(notes_space("scope: []"))
    entry = remember(space, "Tea.", "drink", context=EIGHT).entry
    with space.run("a", EIGHT) as bad:
        bad.remember_many({"text": text, "key": "drink"} for text in ("Gin.", "Rum."))
    space.store.undo(bad.id)
    space.store.forget(entry.id)
    assert [(past.entry.text, past.how) for past in space.store.removed()] == [
        ("Tea.", "forgotten")
    ]
    assert space.store.undo(space.traces.runs(limit=1)[0].id).restored == [entry.id]
    remember(space, "Coffee.", "drink", context=SEVEN)
    space.store.erase(context=SEVEN)
    assert texts(space.store.entries()) == ["Tea."]


def test_replay_survives_changes_and_upgrades(open_space, monkeypatch):
    space = open_space(notes_space())
    kept, gone = remember(space, "Tea.", "k").entry, remember(space, "Private.").entry
    with space.run("a") as run:
        run.remember("Coffee.", key="k")
    space.store.forget(kept.id)
    space = open_space({"memory/notes.memory.md": "Other.", "agents/a.agent.md": "Other."})
    monkeypatch.setattr(prompt, "protocol", lambda agent: "Reworded.")
    replay = space.traces.replay(run.id)
    assert (replay.prompt, replay.events, replay.complete) == (run.prompt, run.events, True)
    space.store.erase(entry=gone.id)
    replay = space.traces.replay(run.id)
    assert not replay.complete and shown(replay.prompt) == ["Tea.", ""]
    assert f'<entry id="{gone.id}" missing=' in replay.prompt


def test_a_run_costs_no_copy_of_its_prompt(open_space):
    space = open_space(notes_space() | {"memory/notes.memory.md": "A long seed. " * 10_000})
    for _ in range(10):
        prompt_of(space)
    assert len(everything(space)) < 1.2 * len(space.memory("notes").seed)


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


def test_erasing_a_user_leaves_no_byte_and_harms_no_one(open_space, store):
    agent = "---\nmemory: {read: [notes, common], write: common}\n---\n"
    files = {"memory/common.memory.md": "---\nscope: []\n---\n", "agents/b.agent.md": agent}
    space, them = open_space(notes_space("scope: user") | files), {"user": "zqu-user"}
    remember(space, "Eight's own.", context=EIGHT)
    remember(space, "Eight's tip.", "tip", agent="b", context=EIGHT)
    remember(space, "Look-alike.", context={"user": "ZQU-user"})
    remember(open_space(instance="other"), "Elsewhere.", context={"user": "7"})
    with space.run("a", them, {"question": "zqu question"}, session="zqu-session") as run:
        for number in range(300):
            run.remember(f"zqu fact {number} " * 9, key=f"zqu key {number % 200}")
        run.session.append("zqu message")
    notebook = space.notebooks.create("a", them, label="zqu label")
    remember(space, "zqu noted", context=them, notebook=notebook.id)
    remember(space, "zqu covers the tip", "tip", agent="b", context=them)
    space.store.edit(remember(space, "zqu tpyo", agent="b", context=them).entry.id, "zqu typo")
    witness = space.run("b", EIGHT)
    assert "zqu" in witness.prompt

    counts = space.store.erase(context=them)

    assert counts == {"entries": 203, "history": 101, "notebooks": 1, "sessions": 1, "runs": 4} | {
        "tokens": 0
    }
    assert space.traces.events()[0]["counts"] == counts
    assert "zqu" not in everything(space)
    if "://" not in store:
        assert not any(b"zqu" in file.read_bytes() for file in Path(store).parent.glob("store.db*"))
    assert not space.traces.replay(witness.id).complete and not space.traces.replay(run.id).complete
    assert sorted(texts(space.store.entries())) == ["Eight's own.", "Eight's tip.", "Look-alike."]
    assert shown(prompt_of(space, "b", context=EIGHT)) == ["Eight's tip."]
    assert set(space.store.erase(context=them).values()) == {0}


def test_a_run_that_outlives_its_erasure_is_redacted_when_it_ends(open_space):
    space = open_space(notes_space("scope: user"))
    with space.run("a", SEVEN) as run:
        space.store.erase(context=SEVEN)
        run.call("zqu", {})
    assert "zqu" not in everything(space)


def test_erasing_again_reaches_a_run_that_never_ended(open_space):
    space = open_space(notes_space("scope: user"))
    run = space.run("a", SEVEN)
    space.store.erase(context=SEVEN)
    run.recall("zqu")
    space.store.erase(context=SEVEN)
    assert "zqu" not in everything(space)


@pytest.mark.parametrize(
    ("target", "left"),
    [({"memory": "notes"}, []), ({"agent": "a"}, ["Of b."]), ({"everything": True}, [])],
)
def test_erasing_a_memory_an_agent_or_the_instance(open_space, target, left):
    space = open_space(notes_space("shared: true") | {"agents/b.agent.md": WRITER})
    other = open_space(instance="other")
    for where, agent in ((space, "a"), (space, "b"), (other, "a")):
        remember(where, f"Of {agent}.", agent=agent)
    space.store.erase(**target)
    assert shown(prompt_of(space)) == left
    assert shown(prompt_of(other)) == ["Of a."]


@pytest.mark.parametrize(
    "target",
    [
        {},
        {"context": {}},
        {"context": {"user": ""}},
        {"entry": ""},
        {"everything": True, "agent": "a"},
    ],
)
def test_erase_never_guesses_its_target(open_space, target):
    with pytest.raises(RefusedError):
        open_space(notes_space()).store.erase(**target)


def test_the_commands_show_and_ask(root, store, tmp_path, monkeypatch):
    monkeypatch.chdir(write_files(root, notes_space("scope: user")))
    monkeypatch.setenv("SPACEKIT_STORE", store)
    user = ("--context", "user=7")
    notebook = cli_json("notebook", "create", "a", "--label", "Move", *user)["id"]
    written = cli_json("remember", "a", "Tea.", *user)
    id, read = written["entry"]["id"], cli_json("prompt", "a", *user)
    cli("store", "edit", id, "Coffee.", "--actor", "kim")
    asking = {
        "Coffee.": ["store", "forget", id],
        "kim wrote it later": ["store", "undo", written["run"]],
        "entries: 1": ["store", "erase", *user],
        "nothing": ["store", "prune"],
        "'Move'": ["notebook", "delete", notebook],
    }
    for says, command in asking.items():
        assert says in cli(*command, stdin="n\n", code=1).stderr
    listed = cli("store", "list", "--history").stdout
    assert listed.index("Coffee.") < listed.index("(edited by run") < listed.index("Tea.")
    monkeypatch.chdir(tmp_path)  # A store needs no Space.
    assert cli_json("replay", read["run"]) == read | {"complete": True}
    seen = json_lines(cli("trace", "--entry", id, "--list", "--json").stdout)
    assert [run["actor"] for run in seen] == ["kim", None, None]
    assert "notebooks: 1" in cli("store", "erase", *user, stdin="y\n").stdout
    assert "nothing" in cli("store", "erase", *user, "--yes").stdout
    assert cli_json("replay", read["run"])["complete"] is False


def test_a_mistyped_store_is_pointed_out_and_not_created(open_space, root, store):
    space = open_space(notes_space())
    for command in (["list"], ["prune", "--yes"], ["erase", "--context", "user=7", "--yes"]):
        assert "There is no store at" in cli("store", *command, "--store", store, cwd=root).stderr
    assert space.store.absent()
    remember(space, "Fact.")
    listed = cli("store", "list", "--store", store, cwd=root)
    assert "Fact." in listed.stdout and not listed.stderr


def test_a_missing_or_empty_store_does_not_replace_a_backup(open_space, root, store):
    space, backup = open_space(notes_space()), root / "backup.jsonl"
    cli("remember", "a", "Fact.", cwd=root)
    cli("store", "export", "-o", backup, cwd=root)
    good, export = backup.read_bytes(), ("store", "export", "-o", backup, "--store", store)
    assert "There is no store at" in cli(*export, cwd=root, code=1).stderr
    assert space.store.absent() and space.store.entries() == []
    assert "nothing to export" in cli(*export, cwd=root, code=1).stderr
    assert backup.read_bytes() == good


def test_erasing_everything_takes_the_vectors_of_seeds(open_space, store):
    with closing(database_at(store, None)) as database:
        with database.write() as tx:
            rows = [("default", b"1"), ("other", b"2")]
            tx.many("INSERT INTO vectors VALUES (?, '', 'model', 'digest', ?)", rows)
        open_space(notes_space()).store.erase(everything=True)
        with database.read() as tx:
            assert tx.run("SELECT instance FROM vectors") == [("other",)]


def test_erasing_a_write_brings_back_what_it_covered_despite_an_undo(open_space):
    space = open_space(notes_space("scope: []"))
    remember(space, "Tea.", "drink", context=EIGHT)
    space.store.undo(remember(space, "Mud.", "drink", context=EIGHT).entry.run)
    remember(space, "Coffee.", "drink", context=SEVEN)
    space.store.erase(context=SEVEN)
    assert texts(space.store.entries()) == ["Tea."]


def test_erasing_a_notebooks_maker_keeps_what_others_wrote_in_it(open_space):
    space = open_space(notes_space("scope: []"))
    id = space.notebooks.create("a", SEVEN, label="Zebra's move", key="Zebra").id
    remember(space, "Zebra moves.", context=SEVEN, notebook=id)
    remember(space, "Bring boxes.", context=EIGHT, notebook=id)
    space.store.erase(context=SEVEN)
    assert shown(prompt_of(space, context=EIGHT, notebook=id)) == ["Bring boxes."]
    assert "Zebra" not in everything(space) and space.notebooks.list(context=SEVEN) == []


def test_a_write_does_not_bring_back_an_erased_run(open_space):
    space = open_space(notes_space("scope: user"))
    with space.run("a", SEVEN) as run:
        run.remember("One.")
        space.store.erase(everything=True)
        run.remember("Two.")
    assert space.traces.runs(people=False) == []
    assert [event["seq"] for event in run.events] == [1, 2, 3, 4, 5]
