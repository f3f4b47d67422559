"""Erasing a user, a memory, an agent or an instance, on every store."""

from contextlib import closing
from pathlib import Path

import pytest

from spacekit import RefusedError
from spacekit.store.location import database_at
from tests.support import (
    EIGHT,
    SEVEN,
    WRITER,
    everything,
    notes_space,
    prompt_of,
    remember,
    shown,
    texts,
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
