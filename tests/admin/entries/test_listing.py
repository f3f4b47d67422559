"""Listing entries and overlays, on every store."""

import pytest

from tests.support import (
    EIGHT,
    SEVEN,
    WRITER,
    notes_space,
    remember,
    texts,
)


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
