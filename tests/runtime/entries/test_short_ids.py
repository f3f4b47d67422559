"""A prompt shows the start of an entry's id, which names that entry or none."""

import pytest

from spacekit import RefusedError
from spacekit.runtime.entries import planning
from tests.support import (
    EIGHT,
    FORGETTER,
    SEVEN,
    entry_lines,
    notes_space,
    prompt_of,
    remember,
    texts,
)


@pytest.fixture
def space(open_space):
    return open_space(notes_space("scope: user", FORGETTER))


@pytest.fixture
def twins(monkeypatch):
    """The next entries get ids that start alike."""
    ids = iter(["abcdefg11111", "abcdefg22222"])
    monkeypatch.setattr(planning, "new_id", lambda: next(ids))


def shown_ids(space, context=SEVEN):
    return [id for id, _, _ in entry_lines(prompt_of(space, context=context))]


def test_a_model_and_a_person_can_use_what_the_prompt_shows(space):
    entries = [
        remember(space, text, context=SEVEN).entry for text in ("A.", "B.", "C.", "D.", "E.")
    ]
    a, b, c, d, e = shown_ids(space)
    assert a == entries[0].id[:7]
    with space.run("a", SEVEN) as run:
        assert not run.call("remember", {"text": "AB.", "replaces": f"{a},{b}"}).refused
        assert not run.call("forget", {"id": c}).refused
    assert space.store.edit(a, "Mended.").id == entries[0].id
    assert texts(space.store.entries(id=a)) == ["Mended."] and len(space.store.history(a)) == 2
    assert space.traces.runs(entry=d) == space.traces.runs(entry=entries[3].id) != []
    space.store.forget(d)
    space.store.erase(entry=e)
    assert texts(space.store.entries()) == ["Mended."]


def test_ids_that_start_alike_are_shown_whole_and_their_start_names_neither(space, twins):
    remember(space, "First.", context=SEVEN), remember(space, "Second.", context=SEVEN)
    assert shown_ids(space) == ["abcdefg11111", "abcdefg22222"]
    with space.run("a", SEVEN) as run:
        assert run.call("forget", {"id": "abcdefg"}).refused
        run.forget("abcdefg11111")
        reply = run.call("forget", {"id": "abcdefg"})
        assert reply.refused and "abcdefg22222" in reply
    assert space.traces.replay(run.id).prompt == run.prompt
    assert texts(space.store.entries()) == ["Second."]


def test_a_start_reaches_no_other_callers_entry(space, twins):
    remember(space, "Of seven.", context=SEVEN)
    assert space.run("a", EIGHT).call("forget", {"id": "abcdefg"}).refused
    remember(space, "Of eight.", context=EIGHT)
    with pytest.raises(RefusedError, match="More than one"):
        space.store.forget("abcdefg")
    assert space.run("a", EIGHT).forget("abcdefg").text == "Of eight."
