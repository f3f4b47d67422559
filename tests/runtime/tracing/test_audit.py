"""Changes to a Space's files, among people's actions."""

import pytest

from spacekit import RefusedError
from tests.support import notes_space


def audited(space):
    runs = space.traces.runs(people=True)[::-1]
    events = [event for run in runs for event in space.traces.events(run.id)]
    return [(event["type"], event["actor"], event["path"], event["outcome"]) for event in events]


def test_each_file_that_a_named_editor_changes_is_traced(open_space):
    space = open_space(notes_space())
    editor = space.edit_as("olga")
    editor.new_memory("more")
    for _ in range(2):  # The second changes nothing.
        editor.attach("a", "more")
    with pytest.raises(RefusedError):
        editor.delete_memory("more")
    space.edit.detach("a", "more")
    editor.delete_memory("more")
    assert audited(space) == [
        ("file.edited", "olga", "memory/more.memory.md", "created"),
        ("file.edited", "olga", "agents/a.agent.md", "changed"),
        ("file.edited", "olga", "memory/more.memory.md", "deleted"),
    ]


def test_an_actor_that_cannot_be_traced_edits_nothing(open_space, root):
    with pytest.raises(RefusedError, match="The actor"):
        open_space(notes_space()).edit_as("x" * 300).new_memory("more")
    assert not (root / "memory/more.memory.md").exists()
