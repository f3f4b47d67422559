"""Sessions and notebooks, on every store."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from spacekit import NotFoundError, RefusedError
from tests.support import WRITER, notes_space, prompt_of, remember, shown, types

USER = {"user": "7"}


def test_a_session_keeps_what_it_began_with(open_space):
    space = open_space(notes_space())
    remember(space, "Before.")
    first = prompt_of(space, session="s")
    remember(space, "During.", session="s")
    remember(space, "Before.")
    agent = "---\nmemory: {read: [notes, more], write: notes}\n---\nNew instructions.\n"
    files = {"memory/notes.memory.md": "New seed.", "memory/more.memory.md": "More."}
    space = open_space(files | {"agents/a.agent.md": agent})
    with space.run("a", session="s") as run:
        assert run.prompt == first == space.traces.replay(run.id).prompt
    later = prompt_of(space, session="t")
    assert shown(later) == ["During.", "Before."] and "New seed." in later


@pytest.mark.parametrize("how", ["forget", "edit", "replace", "undo", "erase", "expire"])
def test_a_removal_leaves_an_open_session(open_space, clock, how):
    space = open_space(notes_space("retention_days: 10"))
    entry = remember(space, "Wrong.", "k").entry
    clock.advance(days=5)
    remember(space, "Right.")
    assert shown(prompt_of(space, session="s")) == ["Wrong.", "Right."]
    {
        "forget": lambda: space.store.forget(entry.id),
        "edit": lambda: space.store.edit(entry.id, "Mended."),
        "replace": lambda: remember(space, "Mended.", "k"),
        "undo": lambda: space.store.undo(entry.run),
        "erase": lambda: space.store.erase(entry=entry.id),
        "expire": lambda: clock.advance(days=5),
    }[how]()
    with space.run("a", session="s") as run:
        assert shown(run.prompt) == ["Right."]
        assert "1 entry changed or removed" in run.prompt
        assert (run.events[1]["shown"], run.events[1]["removed"]) == (1, 1)


def test_session_scope_is_read_afresh_and_comes_last(open_space):
    agent = "---\nmemory: {read: [notes, style], write: notes}\n---\n"
    space = open_space(notes_space("scope: session", agent) | {"memory/style.memory.md": "Brief."})
    remember(space, "Draft one.", session="s")
    prompt = prompt_of(space, session="s")
    assert prompt.index("Brief.") < prompt.index("Draft one.")
    assert shown(prompt_of(space, session="t")) == []
    with pytest.raises(RefusedError, match="--session ID"):
        space.run("a")


def test_a_session_belongs_to_one_instance_agent_and_context(open_space):
    space = open_space(notes_space("scope: []") | {"agents/b.agent.md": WRITER})
    prompt_of(space, session="s", context=USER)
    others = {
        "instance": (open_space(instance="other"), "a", USER),
        "agent": (space, "b", USER),
        "context": (space, "a", {"user": "8"}),
    }
    for part, (other, agent, context) in others.items():
        for with_prompt in (True, False):
            with pytest.raises(RefusedError, match=f"another {part}"):
                other.run(agent, context, session="s", prompt=with_prompt)
            assert types(other.traces.events()) == ["run.started", "run.finished"]


def test_messages_keep_their_order_and_values(open_space):
    space = open_space(notes_space())
    values = [{"role": "user", "b": 1, "a": "\0 \ud800 é"}, None, [1.5], "text"]
    with space.run("a", session="s") as run:
        run.session.extend(values)
        with pytest.raises(RefusedError, match="JSON"):
            run.session.extend(["fine", {1, 2}])
        with pytest.raises(RefusedError, match="30 MB"):
            run.session.append("x" * 30 * 1024 * 1024)

    def turn(number):
        with space.run("a", session="s") as run:
            run.session.extend([number, number])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(turn, range(12)))
    messages = space.run("a", session="s").session.messages()
    assert messages[:4] == values and list(messages[0]) == ["role", "b", "a"]
    assert messages[4::2] == messages[5::2] and sorted(messages[4::2]) == list(range(12))
    assert space.run("a", session="t").session.messages() == []
    assert space.run("a").session is None


def test_messages_that_would_not_come_back_are_refused(open_space):
    session, nested = open_space(notes_space()).run("a", session="s").session, []
    for one in ({"role": "user", "content": "Hi."}, "Hi.", b"Hi."):
        with pytest.raises(RefusedError, match="append"):
            session.extend(one)
    for _ in range(199):
        nested = [nested]
    with pytest.raises(RefusedError, match="200 levels"):
        session.append({"content": nested})
    session.append(nested)
    assert session.messages() == [nested]


def test_a_notebook_stands_in_for_the_usual_overlay(open_space):
    space = open_space(notes_space("scope: user\nshared: true"))
    remember(space, "Usual.", context=USER)
    notebook = space.notebooks.create("a", USER, label="Move")
    assert notebook.expires - notebook.created == timedelta(days=30)
    remember(space, "Noted.", context=USER, notebook=notebook.id)
    space = open_space({"agents/a.agent.md": WRITER + "A later revision.\n"})
    assert shown(prompt_of(space, context=USER, notebook=notebook.id)) == ["Noted."]
    assert shown(prompt_of(space, context=USER)) == ["Usual."]
    assert [(one.label, one.entries) for one in space.notebooks.list("a")] == [("Move", 1)]


def test_no_one_else_can_use_a_notebook(open_space):
    space = open_space(notes_space("scope: user\nshared: true") | {"agents/b.agent.md": WRITER})
    id = space.notebooks.create("a", USER).id
    with pytest.raises(RefusedError, match="another agent"):
        space.run("b", USER, notebook=id)
    with pytest.raises(RefusedError, match="another scope value"):
        space.run("a", {"user": "8"}, notebook=id)
    with pytest.raises(NotFoundError):
        open_space(instance="other").run("a", USER, notebook=id)
    with pytest.raises(NotFoundError):
        open_space(instance="other").notebooks.delete(id)


def test_a_key_returns_the_same_live_notebook(open_space, clock):
    spaces = [open_space(notes_space("scope: user")) for _ in range(6)]
    with ThreadPoolExecutor(6) as pool:
        [id] = set(pool.map(lambda space: space.notebooks.create("a", USER, key="k").id, spaces))
    space = spaces[0]
    assert space.notebooks.create("a", {"user": "8"}, key="k").id != id
    assert space.traces.runs(people=False) == []
    clock.advance(days=30)
    with pytest.raises(RefusedError, match="expired"):
        space.run("a", USER, notebook=id)
    assert space.notebooks.list() == []
    assert space.notebooks.create("a", USER, key="k").id != id


@pytest.mark.parametrize("days", [0, 366, 1.5, True])
def test_notebook_retention_is_bounded(open_space, days):
    with pytest.raises(RefusedError, match="1 to 365"):
        open_space(notes_space()).notebooks.create("a", retention_days=days)


def test_a_deleted_notebook_takes_its_entries_and_no_more_writes(open_space):
    space = open_space(notes_space())
    id = space.notebooks.create("a").id
    with space.run("a", notebook=id) as run:
        run.remember("Noted.")
        assert space.notebooks.delete(id, dry_run=True).entries == 1
        assert len(space.store.entries()) == 1
        space.notebooks.delete(id)
        assert run.call("remember", {"text": "Late."}).refused
    assert space.store.entries() == []
