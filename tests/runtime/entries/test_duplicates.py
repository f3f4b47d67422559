"""Whatever changes an entry agrees with `remember` on which entries are the same."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from spacekit import RefusedError
from spacekit.definitions.sources.folder import FolderSource
from tests.support import WRITER, notes_space, prompt_of, remember, shown


def rename(open_space, root, settings, memory, agent):
    """From `notes` and `a` to the given names."""
    for path in ("memory/notes.memory.md", "agents/a.agent.md"):
        (root / path).unlink()
    if memory != "notes":
        settings += "\nrenamed_from: notes"
    bindings = WRITER.replace("notes", memory)
    if agent != "a":
        bindings = bindings.replace("memory:", "renamed_from: a\nmemory:")
    files = {f"memory/{memory}.memory.md": f"---\n{settings}\n---\n"}
    return open_space(files | {f"agents/{agent}.agent.md": bindings})


RENAMES = pytest.mark.parametrize(
    ("memory", "agent"), [("facts", "a"), ("notes", "b"), ("facts", "b")]
)


@RENAMES
@pytest.mark.parametrize("settings", ["shared: true", "shared: false"])
def test_an_edit_makes_no_duplicate_across_a_rename(open_space, root, settings, memory, agent):
    old = remember(open_space(notes_space(settings)), "Likes tea.").entry
    space = rename(open_space, root, settings, memory, agent)
    new = remember(space, "Likes coffee.", agent=agent).entry
    for edited, other in (old, new), (new, old):
        with pytest.raises(RefusedError, match=f"Entry {other.id} already has that text"):
            space.store.edit(edited.id, other.text)
    assert space.store.edit(old.id, "Likes green tea.").text == "Likes green tea."


@RENAMES
def test_erasure_brings_back_no_duplicate_across_a_rename(open_space, root, memory, agent):
    space = open_space(notes_space("scope: []"))
    covered = remember(space, "Likes tea.", context={"user": "ann"}).entry
    with space.run("a", {"user": "bob"}) as run:
        run.remember("Likes coffee.", replaces=covered.id)
    space = rename(open_space, root, "scope: []", memory, agent)
    remember(space, "Likes tea.", agent=agent, context={"user": "eve"})
    space.store.erase(context={"user": "bob"})
    assert shown(prompt_of(space, agent)) == ["Likes tea."]


def test_no_writer_waits_while_an_edit_or_an_undo_reads_the_files(open_space, root, monkeypatch):
    entry = remember(open_space(notes_space()), "Likes tea.").entry
    space, other = rename(open_space, root, "", "facts", "b"), open_space()
    paths, written = FolderSource.paths, []

    def paths_and_a_write(source):
        with ThreadPoolExecutor(1) as pool:
            written.append(pool.submit(remember, other, "Meanwhile.", agent="b").result(timeout=20))
        return paths(source)

    monkeypatch.setattr(FolderSource, "paths", paths_and_a_write)
    assert space.store.undo(space.store.edit(entry.id, "Likes coffee.").run).restored == [entry.id]
    assert len(written) == 2
