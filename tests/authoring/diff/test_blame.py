import pytest

from spacekit import Space
from tests.support import cli, cli_json, commit_all, git, notes_space, remember, write_files

NOTES = "memory/notes.memory.md"


def summary(space, name="notes"):
    return [(line.line, line.text, line.commit) for line in space.blame(name)]


@pytest.mark.parametrize("hash", ["sha1", "sha256"])
def test_each_seed_line_has_its_commit(open_space, root, monkeypatch, hash):
    git(root, "init", "-q", f"--object-format={hash}")
    space, text = open_space(notes_space()), notes_space()[NOTES]
    first = commit_all(root)
    monkeypatch.setenv("GIT_AUTHOR_NAME", "Zoë Two")
    monkeypatch.setenv("GIT_AUTHOR_DATE", "2024-03-01T12:00:00+02:00")
    second = commit_all(write_files(root, {NOTES: text + "author x\n"}))
    write_files(root, {NOTES: text + "author x\nDraft."})
    assert summary(space) == [(4, "Seed.", first), (5, "author x", second), (6, "Draft.", None)]
    line = space.blame("notes")[1].as_dict()
    assert (line["author"], line["date"]) == ("Zoë Two", "2024-03-01T10:00:00Z")


def test_lines_are_counted_as_the_parser_counts_them(open_space, root):
    space = open_space({NOTES: "a\rb\r\nc\x0cd\r\n"})
    first = commit_all(root)
    second = commit_all(write_files(root, {NOTES: "a\rb\r\nc\x0cd\r\ne\r\n"}))
    assert [commit for *_, commit in summary(space)] == [first, first, first, second]


def test_a_file_that_git_has_not_seen_is_uncommitted(open_space, root):
    space = open_space(notes_space())
    git(root, "init", "-q")
    git(root, "add", ".")
    assert summary(space) == [(4, "Seed.", None)]
    commit_all(root)
    write_files(root, {"memory/new.memory.md": "New.\n"})
    assert summary(space, "new") == [(1, "New.", None)]


@pytest.mark.parametrize("options", [{}, {"ref": "HEAD"}])
def test_links_and_renames_are_followed(root, options):
    first = commit_all(write_files(root, {"sub/old.md": "Text.\n"}))
    git(root, "mv", "sub/old.md", "sub/text.md")
    (root / "sub/memory").mkdir()
    (root / "sub" / NOTES).symlink_to("../text.md")
    commit_all(root)
    with Space.open(root / "sub", ":memory:", **options) as space:
        assert summary(space) == [(1, "Text.", first)]


def test_the_command_shows_lines_then_entries(open_space, root, store):
    space = open_space(notes_space())
    commit = commit_all(root)
    entry = remember(space, "A fact.").entry
    write_files(root, {NOTES: notes_space()[NOTES] + "\x1b[31mRed.\n"})
    found = cli_json("blame", "notes", "--store", store, cwd=root)
    assert [line["commit"] for line in found["seed"]] == [commit, None]
    assert [(one["run"], one["agent"]) for one in found["entries"]] == [(entry.run, "a")]
    text = cli("blame", "notes", "--store", store, cwd=root).stdout
    for part in (commit[:10], "Test Author", "uncommitted", "\\x1b[31m", f"by a  run {entry.run}"):
        assert part in text


@pytest.mark.parametrize("options", [{}, {"ref": "HEAD"}])
def test_a_shallow_clone_marks_the_lines_that_may_be_older(root, tmp_path, options):
    for text in ("One.\n", "One.\nTwo.\n", "One.\nTwo.\nThree.\n"):
        commit_all(write_files(root, {NOTES: text}))
    git(root, "clone", "-q", "--depth=2", root.as_uri(), tmp_path / "clone")
    git(tmp_path / "clone", "worktree", "add", "-q", tmp_path / "linked")
    for folder, cut in ((root, False), (tmp_path / "clone", True), (tmp_path / "linked", True)):
        with Space.open(folder, ":memory:", **options) as space:
            assert [line.partial for line in space.blame("notes")] == [cut, cut, False]


@pytest.mark.slow
def test_the_command_says_that_history_is_partial(root, tmp_path):
    for text in ("One.\n", "One.\nTwo.\n"):
        commit = commit_all(write_files(root, {NOTES: text}))
    git(root, "clone", "-q", "--depth=1", root.as_uri(), tmp_path / "clone")
    for folder, cut in ((root, False), (tmp_path / "clone", True)):
        assert cli_json("blame", "notes", cwd=folder)["partial"] is cut
        text = cli("blame", "notes", cwd=folder).stdout
        assert ("history is partial" in text, f"^{commit[:10]}" in text) == (cut, cut)
