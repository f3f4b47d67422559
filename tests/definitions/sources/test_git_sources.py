import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from spacekit import Space
from spacekit.core.errors import NotFoundError, SpacekitError
from spacekit.definitions.findings import FileError
from spacekit.definitions.sources.folder import FolderSource
from spacekit.definitions.sources.git import IndexSource, RefSource
from spacekit.definitions.sources.repository import NoRepositoryError
from tests.support import BIN, cli, commit_all, git, notes_space, prompt_of, write_files

NOTES = "memory/notes.memory.md"
FILES = notes_space() | {"memory/café/茶 *.memory.md": "Tea.\r\n\n", "docs/x.md": ""}


@pytest.fixture(params=["ref", "index"])
def kind(request):
    return IndexSource if request.param == "index" else lambda folder: RefSource(folder, "HEAD")


def outcome(source, path):
    try:
        return source.read(path)
    except FileError as error:
        return error.code, error.message


def view(source, *more):
    with closing(source):
        read = {path: outcome(source, path) for path in (*source.paths(), *more)}
        return source.paths(), sorted(source.others()), read, source.origin()


@pytest.mark.parametrize("layout", ["plain", "sha256", "index-v4", "shallow", "worktree"])
def test_git_gives_what_the_folder_gives(kind, root, tmp_path, layout):
    git(root, "init", "-q", f"--object-format={'sha256' if layout == 'sha256' else 'sha1'}")
    commit_all(write_files(root, {"[a] b-other/memory/x.memory.md": "Other."}))
    commit_all(write_files(root / "[a] b", FILES))
    top = tmp_path / "copy" if layout in ("shallow", "worktree") else root
    if layout == "index-v4":
        git(root, "update-index", "--index-version", "4")
    elif layout == "shallow":
        git(root, "clone", "-q", "--depth=1", root.as_uri(), top)
    elif layout == "worktree":
        git(root, "worktree", "add", "-q", top)
    expected = view(FolderSource(top / "[a] b"), "memory/none", "memory/café", f"{NOTES}/x")
    git(top, "config", "core.quotepath", "true")
    (top / "[a] b").rename(top / "moved")
    assert len(expected[0]) == 3
    assert view(kind(top / "[a] b"), "memory/none", "memory/café", f"{NOTES}/x") == expected


def test_links_limits_and_hidden_files_are_as_in_a_folder(kind, root):
    space = root / "sub"
    write_files(root, {"outside.md": "Outside."})
    hidden = {"memory/.old/x.memory.md": "", "memory/.x": "", "node_modules/x.md": ""}
    write_files(space, FILES | hidden | {"memory/big.memory.md": "x" * 6_000_000})
    links = {
        "file": "../docs/x.md",
        "chain": "file",
        "folder": "../docs",
        "through": "folder/../docs/x.md",
        "absolute": space / NOTES,
        "back": f"../../sub/{NOTES}",
        "out": "../../outside.md",
        "private": "../.spacekit/store.db",
        "broken": "nothing",
        "loop": "loop",
        "parent": ".",
        "top": "..",
    }
    for name, target in links.items():
        (space / "memory" / name).symlink_to(target)
    commit_all(root)
    found = view(kind(space))
    assert found == view(FolderSource(space))
    codes = [found[2][f"memory/{name}"][0] for name in ("big.memory.md", "out", "loop")]
    assert codes == ["limit", "outside-space", "unreadable"]


def test_a_submodule_is_refused(kind, root):
    commit = commit_all(write_files(root, FILES))
    git(root, "update-index", "--add", "--cacheinfo", f"160000,{commit},memory/lib")
    git(root, "commit", "-qm", "Add")
    assert "submodule" in view(kind(root), "memory/lib/x.memory.md")[2]["memory/lib/x.memory.md"][1]


def test_an_unmerged_file_is_refused(root):
    commit_all(write_files(root, FILES))
    git(root, "switch", "-qc", "side")
    commit_all(write_files(root, {NOTES: "Side.\n"}))
    git(root, "switch", "-q", "main")
    commit_all(write_files(root, {NOTES: "Main.\n"}))
    subprocess.run(["git", "merge", "side"], cwd=root, capture_output=True)
    assert "merge conflict" in view(IndexSource(root))[2][NOTES][1]


def test_the_index_holds_only_what_would_be_committed(root):
    git(write_files(root, FILES), "init", "-q")
    git(root, "add", NOTES)
    git(root, "add", "-N", "agents")
    write_files(root, {NOTES: "Later."})
    assert view(IndexSource(root))[2:] == ({NOTES: FILES[NOTES].encode()}, (None, None))
    with pytest.raises(NotFoundError, match="no commit yet"):
        RefSource(root, "HEAD")


@pytest.mark.parametrize(
    ("start", "variables"),
    [
        (".", {"GIT_DIR": ".git", "GIT_INDEX_FILE": ".git/next"}),
        (".", {"GIT_DIR": ".git", "GIT_WORK_TREE": ".", "GIT_INDEX_FILE": ".git/next"}),
        ("sub", {"GIT_INDEX_FILE": ".git/next"}),
        ("sub", {"GIT_DIR": "../.git", "GIT_INDEX_FILE": "../.git/next"}),
        ("sub", {"GIT_DIR": "{}/.git", "GIT_INDEX_FILE": "{}/.git/next"}),
    ],
)
def test_a_hooks_variables_are_obeyed(root, monkeypatch, start, variables):
    write_files(root / "sub", FILES)
    commit_all(root)
    monkeypatch.setenv("GIT_INDEX_FILE", str(root / ".git/next"))
    git(root, "add", f"sub/{NOTES}")
    monkeypatch.chdir(root / start)
    for name, value in variables.items():
        monkeypatch.setenv(name, value.format(root))
    assert view(IndexSource(root / "sub"))[0] == [NOTES]
    assert len(view(RefSource(root / "sub", "HEAD"))[0]) == 3


@pytest.mark.parametrize("ref", ["--all", "", "nope", "^HEAD", "HEAD:memory", "HEAD..HEAD", "a\0"])
def test_a_ref_must_name_one_commit(root, ref):
    commit_all(write_files(root, FILES))
    with pytest.raises(NotFoundError, match="names no commit"):
        RefSource(root, ref)


def test_threads_read_many_files_through_two_processes(kind, root, tmp_path, monkeypatch):
    files = {f"memory/{number}.memory.md": f"{number}\n" for number in range(300)}
    commit_all(write_files(root, files))
    monkeypatch.setenv("GIT_TRACE", str(tmp_path / "trace"))
    with closing(kind(root)) as source, ThreadPoolExecutor(8) as pool:
        assert [data.decode() for data in pool.map(source.read, files)] == list(files.values())
    assert (tmp_path / "trace").read_text().count("git cat-file") == 2


def test_a_lost_object_is_reported_and_the_rest_is_read(root):
    commit_all(write_files(root, FILES))
    lost = git(root, "rev-parse", f"HEAD:{NOTES}")
    os.remove(root / ".git/objects" / lost[:2] / lost[2:])
    with closing(RefSource(root, "HEAD")) as source:
        with pytest.raises(SpacekitError, match="git fsck"):
            source.read(NOTES)
        assert source.read("docs/x.md") == b""


def test_what_is_missing_is_named(kind, root):
    with pytest.raises(NoRepositoryError, match="not in a git repository"):
        kind(root)


@pytest.mark.parametrize("command", [["diff"], ["blame", "notes"]])
def test_git_commands_say_that_git_is_missing(root, command):
    commit_all(write_files(root, FILES))
    assert "none on PATH" in cli(*command, cwd=root, env={"PATH": str(BIN)}, code=1).stderr


def test_a_ref_runs_without_a_checkout_and_stays_pinned(root, store):
    first = commit_all(write_files(root, notes_space()))
    git(root, "tag", "-am", "First", "v1")
    commit_all(write_files(root, {NOTES: "Newer.\n"}))
    with Space.open(root, store, ref="v1") as space:
        git(root, "tag", "-f", "v1")
        assert "Seed." in prompt_of(space)
        with space.run("a") as run:
            assert run.remember("A fact.").entry.commit == first
