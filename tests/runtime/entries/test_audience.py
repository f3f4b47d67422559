"""Who sees and changes an entry, on every store."""

import pytest

from spacekit import DefinitionError, RefusedError
from tests.support import (
    READER,
    SEVEN,
    WRITER,
    cli,
    notes_space,
    prompt_of,
    remember,
    shown,
    types,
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
        assert 'by="a"] Tea.' in run.prompt
        assert run.remember("Tea.", key="drink").outcome == "added"
        with pytest.raises(RefusedError, match="written by 'a'"):
            run.remember("Coffee.", replaces=first.id)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("scope: user", "scope: []"),
        ("scope: user", "scope: team"),
        ("scope: []", "scope: []\nshared: true"),
    ],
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


BOTH_REMEDIES = r"`scope: user`.*`scope: \[\]`"


def test_a_context_stops_a_writer_of_a_memory_without_scope_before_it_reads(open_space):
    space = open_space(notes_space() | {"agents/reader.agent.md": READER})
    remember(space, "With no context.", session="s")
    for use in (
        lambda: space.run("a", SEVEN),
        lambda: space.run("a", SEVEN, prompt=False),
        lambda: space.preview("a", SEVEN),
        lambda: space.overlay("notes", "a", SEVEN).add("Is diabetic."),
        lambda: space.tokens.create("a", SEVEN),
        lambda: space.tokens.create("a", any_keys=["user"]),
    ):
        with pytest.raises(RefusedError, match=BOTH_REMEDIES):
            use()
    failed = space.traces.runs(status="failed")[-1]
    assert types(space.traces.events(failed.id)) == ["run.started", "run.finished"]
    assert "Seed." in prompt_of(space, "reader", context=SEVEN)


def test_callers_share_where_the_author_has_said_so(open_space, caplog):
    space = open_space(notes_space("scope: []"))
    assert remember(space, "Fact.", context=SEVEN).warnings == ()
    assert shown(prompt_of(space, context={"user": "8"})) == ["Fact."]
    space.tokens.create("a", SEVEN)
    assert caplog.text == ""
    space.tokens.create("a", any_keys=["user"])
    assert "All callers of this token share" in caplog.text


@pytest.mark.slow
def test_the_starter_works_without_a_context_and_stops_with_one(tmp_path):
    cli("init", cwd=tmp_path)
    cli("new", "memory", "more", cwd=tmp_path)
    assert not any("scope" in path.read_text() for path in tmp_path.glob("memory/*"))
    cli("remember", "assistant", "Likes tea.", cwd=tmp_path)
    ann = "--context", "user=ann"
    refused = cli("remember", "assistant", "Is diabetic.", *ann, cwd=tmp_path, code=1)
    assert "`scope: user`" in refused.stderr and "`scope: []`" in refused.stderr
    assert shown(cli("prompt", "assistant", cwd=tmp_path).stdout) == ["Likes tea."]
