"""Correcting an entry from outside a run, on every store."""

import pytest

from spacekit import NotFoundError, RefusedError
from tests.support import (
    GITHUB_TOKEN,
    notes_space,
    prompt_of,
    remember,
    shown,
)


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
