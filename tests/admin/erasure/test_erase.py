"""Erasing a user, a memory, an agent or an instance, on every store."""

from contextlib import closing
from functools import partial
from pathlib import Path

import pytest

from spacekit import RefusedError, Space
from spacekit.store.drivers.location import database_at
from tests.support import (
    EIGHT,
    SEVEN,
    WRITER,
    everything,
    index_is_true,
    notes_space,
    prompt_of,
    remember,
    shown,
    texts,
    write_files,
)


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
        "tokens": 0,
        "proposals": 0,
    }
    assert space.traces.events()[0]["counts"] == counts
    assert "zqu" not in everything(space)
    if "://" not in store:
        assert not any(b"zqu" in file.read_bytes() for file in Path(store).parent.glob("store.db*"))
    assert not space.traces.replay(witness.id).complete and not space.traces.replay(run.id).complete
    assert sorted(texts(space.store.entries())) == ["Eight's own.", "Eight's tip.", "Look-alike."]
    assert shown(prompt_of(space, "b", context=EIGHT)) == ["Eight's tip."]
    assert set(space.store.erase(context=them).values()) == {0}
    assert index_is_true(space)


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
        assert run.call("remember", {"text": "Two."}).refused
    assert space.traces.runs(people=False) == []
    assert [event["seq"] for event in run.events] == [1, 2, 3, 4, 5]


def test_one_call_erases_many_users_and_checks_them_all_first(open_space):
    space = open_space(notes_space("scope: [tenant, user]"))
    for tenant, user in ("a1", "a2", "a3", "b1"):
        remember(space, tenant + user, context={"tenant": tenant, "user": user})
    erase = partial(space.store.erase, context={"tenant": "a"})
    for bad in ({}, {"user": ""}, {"tenant": "b"}, "user=2"):
        with pytest.raises(RefusedError, match="Nothing was erased, because of item 2"):
            erase(contexts=[{"user": 1}, bad])
    with pytest.raises(RefusedError, match="empty"):
        erase(contexts=[])
    users = [{"user": 1}, {"user": "1"}, {"user": 9}, {"user": 3}]
    planned = erase(contexts=users, dry_run=True)
    erased = erase(contexts=iter(users))
    assert erased == planned and erased["entries"] == 2
    assert erased.warnings == ["Of the contexts, counted from 1, these match nothing: 3."]
    assert sorted(texts(space.store.entries())) == ["a2", "b1"]


@pytest.mark.parametrize("target", [{"context": SEVEN}, {"memory": "notes"}, {"everything": True}])
def test_matches_in_other_instances_are_named_or_erased(open_space, caplog, target):
    space = open_space(notes_space("scope: user"))
    prod, idle = space.for_instance("prod"), space.for_instance("idle")
    remember(prod, "Seven's.", context=SEVEN)
    idle.traces.record_edit("memory/notes.memory.md", "changed")
    erased = space.store.erase(**target)
    assert not any(erased.values()) and len(prod.store.entries()) == 1
    [warning] = erased.warnings
    assert "does not erase: prod. " in warning and warning in caplog.text
    erased = space.store.erase(**target, all_instances=True)
    assert (erased["entries"], erased.warnings, prod.store.entries()) == (1, [], [])
    assert [one.traces.events()[0]["type"] for one in (prod, idle)] == [
        "store.erased",
        "file.edited",
    ]


def test_a_key_that_the_store_has_never_seen_is_pointed_out(open_space):
    space = open_space(notes_space("scope: user"))
    remember(space, "Fact.", context=SEVEN)
    for _ in range(2):
        [warning] = space.store.erase(context={"usr": "7"}).warnings
        assert "never seen the context key 'usr'" in warning and "mean 'user'?" in warning
    for user in (EIGHT, SEVEN, SEVEN):
        assert space.store.erase(context=user).warnings == []


@pytest.mark.parametrize(
    "broken",
    [
        "---\nrenamed_from: [notes\n---\n",
        "---\nrenamed_from: {notes: 1}\n---\n",
        "---\nretention_days:\n  renamed_from: notes\ninputs:\n  Renamed-From: notes\n---\n",
        "\n# Title\n---\nrenamed_from: notes\n---\n",
        b"---\nrenamed_from: notes\ndescription: caf\xe9\n---\n",
    ],
)
@pytest.mark.parametrize(("kind", "path"), [("memory", "memory/m"), ("agent", "agents/m")])
def test_an_unreadable_file_is_not_taken_for_one_without_earlier_names(
    open_space, root, caplog, broken, kind, path
):
    space = open_space(notes_space() | {"agents/notes.agent.md": WRITER})
    remember(space, "Fact.", agent="notes")
    path = f"{path}.{kind}.md"
    (root / path.replace("/m.", "/notes.")).unlink()
    write_files(root, {path: broken})
    with pytest.raises(RefusedError, match=rf"earlier names .* are unknown.*{path}"):
        space.store.erase(**{kind: "m"})
    assert space.store.overlays(unclaimed=True) == []
    space.store.entries(**{kind: "m"})
    assert f"{path} has errors" in caplog.text
    write_files(root, {path: "---\nrenamed_from: notes\n---\n"})
    assert space.store.erase(**{kind: "m"})["entries"] == 1


def test_an_error_in_another_setting_does_not_stop_an_erasure(open_space):
    remember(open_space(notes_space()), "Fact.")
    assert open_space(notes_space("max_entries: many")).store.erase(memory="notes")["entries"] == 1


@pytest.mark.parametrize(("kind", "folder"), [("memory", "memory"), ("agent", "agents")])
def test_a_mistyped_name_or_rename_is_pointed_out(open_space, kind, folder):
    space = open_space({f"{folder}/m.{kind}.md": "---\nrenamed_form: n\n---\n"})
    [warning] = space.store.erase(**{kind: "m"}).warnings
    assert "earlier name of 'm' stays" in warning and "'renamed_form'" in warning
    [warning] = space.store.erase(**{kind: "mm"}).warnings
    assert f"no {kind} 'mm'" in warning


def test_without_the_files_earlier_names_are_said_to_be_unknown(open_space, store):
    remember(open_space(notes_space()), "Fact.")
    with Space.open_store(store) as bare:
        assert "earlier names of notes are unknown" in bare.store.erase(memory="notes").warnings[0]


def test_the_names_of_inputs_and_the_notebook_go_from_the_trace(open_space):
    space = open_space(notes_space("scope: user", WRITER.replace("memory:", "inputs: q\nmemory:")))
    notebook = space.notebooks.create("a", SEVEN).id
    with space.run("a", SEVEN, {"zqu name": "1"}, notebook=notebook) as run:
        assert "zqu" in run.warnings[0]
    space.store.erase(context=SEVEN)
    assert "zqu" not in everything(space) and notebook not in str(space.traces.events(run.id))


def test_a_key_goes_from_the_versions_that_only_inherited_it(open_space):
    space = open_space(notes_space("scope: []"))
    inherited, given = (
        remember(space, "Old.", key, context=SEVEN).entry for key in ("zqu hobby", "tip")
    )
    earlier = remember(space, "First.", "mine", context=EIGHT).entry
    remember(space, "Second.", "mine", context=SEVEN)
    with space.run("a", EIGHT) as run:
        for text in ("New.", "Newer."):
            run.remember(text, replaces=inherited.id)
        run.remember("Given.", key="tip")
        run.remember("Third.", replaces=earlier.id)
        assert run.recall("hobby")
        space.store.erase(context=SEVEN)
        assert not run.recall("hobby")
        assert run.remember("Newer.").outcome == "duplicate"
    keys = {entry.id: entry.key for entry in space.store.entries()}
    assert keys == {inherited.id: None, given.id: "tip", earlier.id: "mine"}
    assert "zqu" not in everything(space) and index_is_true(space)


def test_an_entry_that_loses_its_key_makes_no_duplicate(open_space):
    space = open_space(notes_space("scope: []"))
    id = remember(space, "Old.", "zqu", context=SEVEN).entry.id
    with space.run("a", EIGHT) as run:
        run.remember_many(["Same.", {"text": "Same.", "replaces": id}])
    space.store.erase(context=SEVEN)
    assert shown(prompt_of(space)) == ["Same."] and "zqu" not in everything(space)


def test_erasing_an_entry_blanks_what_its_runs_were_asked_and_names_their_sessions(open_space):
    space = open_space(notes_space("scope: user"))
    with space.run("a", SEVEN, {"question": "I have gout."}, session="chat") as asked:
        id = asked.remember("Has gout.").entry.id
        asked.session.append("I have gout.")
    with space.run("a", SEVEN) as searched:
        searched.recall("gout")
        searched.remember("Has gout.")
    [warning] = space.store.erase(entry=id).warnings
    assert "may stay in the messages of session chat." in warning
    assert everything(space).count("gout") == 1
    assert space.store.erase(entry=remember(space, "Tea.", context=SEVEN).entry.id).warnings == []
