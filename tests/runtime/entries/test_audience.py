"""Who sees and changes an entry, on every store."""

import pytest

from spacekit import DefinitionError, RefusedError
from tests.support import (
    WRITER,
    notes_space,
    prompt_of,
    remember,
    shown,
    write_files,
)


def test_instances_agents_and_scopes_stay_apart(open_space):
    space = open_space(notes_space("scope: user") | {"agents/b.agent.md": WRITER})
    entry = remember(space, "Mine.", context={"user": 88}).entry
    assert shown(prompt_of(space, context={"user": "88", "other": "x"})) == ["Mine."]
    others = [(space, "b", "88"), (open_space(instance="Default"), "a", "88")]
    others += [(space, "a", user) for user in ("088", "88 ", "8", "8%", "88/..", "８８")]
    for other, agent, user in others:
        with other.run(agent, context={"user": user}) as run:
            assert shown(run.prompt) == []
            assert "no entry with that id" in run.call(
                "remember", {"text": "X", "replaces": entry.id}
            )


def test_shared_entries_are_seen_by_all_and_changed_by_their_writer(open_space):
    space = open_space(notes_space("shared: true") | {"agents/b.agent.md": WRITER})
    first = remember(space, "Tea.", "drink").entry
    with space.run("b") as run:
        assert 'by="a">Tea.' in run.prompt
        assert run.remember("Tea.", key="drink").outcome == "added"
        with pytest.raises(RefusedError, match="written by 'a'"):
            run.remember("Coffee.", replaces=first.id)


@pytest.mark.parametrize(
    ("before", "after"),
    [("scope: user", "scope: []"), ("scope: user", "scope: team"), ("", "shared: true")],
)
def test_changed_settings_never_widen_the_audience(open_space, before, after):
    context = {"user": "7", "team": "7"}
    remember(open_space(notes_space(before)), "Private.", context=context)
    assert shown(prompt_of(open_space(notes_space(after)), context=context)) == []
    assert shown(prompt_of(open_space(notes_space(before)), context=context)) == ["Private."]


def test_renames_keep_entries_and_can_be_rolled_back(open_space, root):
    space = open_space(notes_space())
    old = remember(space, "Tea.", "drink").entry
    renamed = {
        "memory/facts.memory.md": "---\nrenamed_from: notes\n---\n",
        "agents/b.agent.md": "---\nrenamed_from: a\nmemory: {read: facts, write: facts}\n---\n",
    }
    write_files(root, renamed)
    with pytest.raises(DefinitionError, match="still exists"):
        space.run("b")
    for name in notes_space():
        (root / name).unlink()
    assert remember(space, "Coffee.", "drink", agent="b").entry.id == old.id
    remember(space, "New.", agent="b")
    assert shown(prompt_of(space, "b")) == ["Coffee.", "New."]
    assert shown(prompt_of(open_space(notes_space()))) == ["Coffee."]


@pytest.mark.parametrize(("settings", "warned"), [("", True), ("scope: []", False)])
def test_writing_with_a_context_to_an_unscoped_memory_warns(open_space, caplog, settings, warned):
    with open_space(notes_space(settings)).run("a", context={"user": "7"}) as run:
        run.remember("Fact.")
    for place in (run.warnings, run.events, caplog.text):
        assert ("all callers share" in str(place)) == warned
