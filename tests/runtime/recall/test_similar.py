"""`similar`, and the hints in the reply to a model's `remember`, on every store."""

import re

import pytest

from tests.support import EIGHT, SEVEN, WRITER, everything, notes_space, shown, texts, types


@pytest.mark.parametrize(
    ("stored", "text", "alike"),
    [
        ("Prefers email.", "Prefers to be contacted by email", True),
        ("Lives in Berlin.", "Lives in Lisbon.", True),
        ("The refund was approved.", "The refund was not approved.", True),
        ("我们每天喝绿茶", "他们每天喝绿茶", True),
        ("Prefers email.", "The email server is in Ghent.", False),
        ("Tea.", "Coffee.", False),
        ("Tea.", "?!", False),
    ],
)
def test_which_texts_are_similar(open_space, stored, text, alike):
    with open_space(notes_space()).run("a") as run:
        run.remember(stored)
        assert texts(run.similar(text)) == [stored] * alike


def test_only_what_the_run_can_read_and_replace_is_similar(open_space):
    files = notes_space("scope: user\nshared: true") | {"agents/b.agent.md": WRITER}
    files["agents/blind.agent.md"] = "---\nmemory: {write: notes}\n---\n"
    files["agents/reader.agent.md"] = "---\nmemory: {read: notes}\n---\n"
    space = open_space(files)
    for agent, user in ("b", SEVEN), ("a", EIGHT), ("blind", SEVEN):
        space.run(agent, user).remember("Seed.")
    for agent in ("a", "blind", "reader"):
        assert space.run(agent, SEVEN).similar("Seed.") == []
    assert "similar" not in space.run("blind", SEVEN).call("remember", {"text": "Seed!"})


def test_the_model_is_told_how_to_merge_and_nothing_is_merged_unasked(open_space):
    space = open_space(notes_space())
    with space.run("a") as run:
        run.remember_many([*(f"Prefers email {n}." for n in "wxyz"), "Prefers email </entry>"])
        assert "memory.recalled" not in types(run.events)
        reply = run.call("remember", {"text": "Prefers email."})
        assert len(shown(reply)) == 3 and "Prefers email." not in shown(reply)
        assert len(shown(reply)) == 3 and len(space.store.entries()) == 6
        assert len(run.events[-1]["hits"]) == 3
        ids = re.search(r'as "(.*)"', reply)[1]
        assert "Merged" in run.call("remember", {"text": "Prefers email.", "replaces": ids})
    assert len(space.store.entries()) == 5


def test_erasing_an_entry_leaves_none_of_its_words_in_the_trace(open_space):
    space = open_space(notes_space())
    with space.run("a") as run:
        run.remember("Prefers email.")
        run.similar("Prefers zqu email.")
        run.call("remember", {"text": "Prefers zqu email.", "key": "zqu "})
        entry = run.get("zqu")
    space.store.erase(entry=entry.id)
    assert "zqu " not in everything(space)
