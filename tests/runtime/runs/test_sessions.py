"""Sessions and notebooks, on every store."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from spacekit import NotFoundError, RefusedError, Space
from tests.support import (
    WRITER,
    commit_all,
    notes_space,
    prompt_of,
    remember,
    shown,
    types,
    with_options,
    write_files,
)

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


@pytest.mark.parametrize("how", ["forget", "undo", "erase", "expire"])
def test_a_removal_leaves_an_open_session(open_space, clock, how):
    space = open_space(notes_space("retention_days: 10"))
    entry = remember(space, "Wrong.", "k").entry
    clock.advance(days=10, seconds=-60)
    remember(space, "Right.")
    assert shown(prompt_of(space, session="s")) == ["Wrong.", "Right."]
    {
        "forget": lambda: space.store.forget(entry.id),
        "undo": lambda: space.store.undo(entry.run),
        "erase": lambda: space.store.erase(entry=entry.id),
        "expire": lambda: clock.advance(seconds=60),
    }[how]()
    with space.run("a", session="s") as run:
        assert shown(run.prompt) == ["Right."]
        assert "1 entry removed" in run.prompt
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


@pytest.mark.parametrize("how", ["edit", "key", "replaces", "merge", "merge twice"])
def test_a_corrected_entry_is_shown_as_it_now_is(open_space, how):
    space = open_space(notes_space())
    typo = remember(space, "Berlni", "city").entry
    assert shown(prompt_of(space, session="s")) == ["Berlni"]
    with space.run("a", prompt=False) as run:
        run.remember("Unrelated, and for the next session.")
        if how == "edit":
            space.store.edit(typo.id, "Berlin")
        elif how in ("key", "replaces"):
            run.remember("Berlin", **{how: "city" if how == "key" else typo.id})
        else:
            for number in range(len(how.split())):
                other = run.remember(f"Part {number}").entry
                typo = run.remember("Berlin", replaces=[other.id, typo.id]).entry
    with space.run("a", session="s") as run:
        assert shown(run.prompt) == ["Berlin"] and "<notice>" not in run.prompt
        assert space.traces.replay(run.id).prompt == run.prompt


def test_a_new_pin_is_shown_at_the_next_run(open_space):
    space = open_space(notes_space())
    remember(space, "Before.")
    with space.run("a", session="s") as run:
        run.remember_many(["Waits.", {"text": "Is blind.", "pin": True}])
    assert shown(prompt_of(space, session="s")) == ["Before.", "Is blind."]


@pytest.mark.parametrize("first_use", ["prompt", "call", "message"])
def test_after_a_pause_a_session_takes_what_is_current(open_space, root, clock, first_use):
    space = open_space(notes_space())
    first = space.run("a", session="s")
    first.session.append("Hello.")
    remember(space, "Later.")
    write_files(root, {"memory/notes.memory.md": "New seed."})
    for _ in range(3):
        clock.advance(seconds=29 * 60)
        assert prompt_of(space, session="s") == first.prompt
    clock.advance(seconds=30 * 60)
    if first_use == "call":
        space.run("a", session="s", prompt=False).close()
    elif first_use == "message":
        first.session.append("Again.")
    assert space.preview("a", session="s") == space.preview("a")
    with space.run("a", session="s") as run:
        assert shown(run.prompt) == ["Later."] and "New seed." in run.prompt
        assert run.session.messages()[0] == "Hello."
    remember(space, "Later still.")
    assert prompt_of(space, session="s") == run.prompt


def test_the_trace_names_the_files_that_were_shown(root, store, clock, tmp_path):
    agent = "---\nmemory: {read: [notes, {name: faq, load: relevant}], write: notes}\n---\n"
    sources = []
    for seed in "Old seed.", "New seed.":
        files = {"memory/notes.memory.md": seed, "memory/faq.memory.md": "FAQ."}
        commit = commit_all(write_files(root, files | {"agents/a.agent.md": agent + seed}))
        sources.append((commit, Space.open(root).pack(tmp_path / f"{len(sources)}.zip").digest))

    def run_on(bundle):
        with Space.open(tmp_path / f"{bundle}.zip", store, clock=clock) as space:
            run = space.run("a", session="s")
            return run.prompt, [(e.get("commit"), e.get("bundle")) for e in run.events]

    run_on(0)
    prompt, named = run_on(1)
    assert "New seed." not in prompt and named == [sources[0], (None, None), sources[1]]
    clock.advance(days=60)
    prompt, named = run_on(1)
    assert "Old seed." not in prompt and named == [sources[1], (None, None), (None, None)]


def test_corrections_do_not_take_a_session_past_its_budget(open_space):
    space = open_space(notes_space(agent=with_options("budget: 1000")))
    space.run("a").remember_many({"text": f"Short {n}.", "key": f"k{n}"} for n in range(10))
    prompt_of(space, session="s")
    remember(space, long := "Long " * 100 + "now.", "k0")
    with space.run("a", session="s") as run:
        assert long in shown(run.prompt) and "leaves out" in run.warnings[0]
        assert sum(len(text) + 62 for text in shown(run.prompt)) <= 1000


def test_a_session_with_nothing_to_match_fills_its_budget_and_stays_the_same(open_space):
    space = open_space(notes_space(agent=with_options("budget: 1000")))
    space.run("a").remember_many(f"Note {n}." for n in range(10, 50))
    first = prompt_of(space, session="s")
    assert sorted(shown(first)) == shown(prompt_of(space))
    remember(space, "Later.")
    assert prompt_of(space, session="s") == first
