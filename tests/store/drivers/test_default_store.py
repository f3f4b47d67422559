"""Where the default store is in a git repository, and how `install` moves an old one."""

import os
import re
import subprocess
import sys

import pytest

from spacekit import Space, StoreError
from tests.support import (
    cli,
    cli_json,
    commit_all,
    git,
    notes_space,
    remember,
    snapshot,
    texts,
    write_files,
)

OLD, NEW = ".spacekit/store.db", ".git/spacekit/store.db"


@pytest.fixture
def top(tmp_path):
    commit_all(folder := write_files(tmp_path / "my shop", notes_space()))
    return folder


@pytest.fixture
def old(top):
    """The repository, with a store where 0.1 made it."""
    (top / ".spacekit").mkdir()
    write(top, "Old.")
    return top


def write(folder, text, store=None):
    with Space.open(folder, store) as space:
        remember(space, text)


def entries(folder):
    with Space.open(folder) as space:
        return sorted(texts(space.store.entries()))


def test_each_space_has_a_store_that_survives_git_clean(top):
    commit_all(below := write_files(top / "ai/help", notes_space()))
    write(top, "Top.")
    write(below, "Below.")
    git(top, "clean", "-xdffq")
    assert (entries(top), entries(below)) == (["Top."], ["Below."])
    assert f"{top}/.git/spacekit/ai/help/store.db" in cli("store", "stats", cwd=below).stdout
    assert cli_json("store", "stats", cwd=top)["store"] == str(top / NEW)


def test_a_folder_here_or_in_the_main_checkout_goes_on_being_used(old, tmp_path):
    git(old, "worktree", "add", "-q", feature := tmp_path / "feature")
    write(feature, "From there.")
    (feature / ".spacekit").mkdir()
    assert entries(old) == entries(feature) == ["From there.", "Old."]
    assert not (old / NEW).exists() and git(old, "status", "--short") == ""


@pytest.mark.slow
@pytest.mark.parametrize("first", ["in git", "in the main checkout"])
def test_two_stores_are_an_error_that_says_how_to_join_them(top, tmp_path, first):
    if first == "in the main checkout":
        (top / ".spacekit").mkdir()
    write(top, "First.")
    git(top, "worktree", "add", "-q", feature := tmp_path / "feature")
    (feature / ".spacekit").mkdir()
    write(feature, "Second.", feature / OLD)
    error = cli("prompt", "a", cwd=feature, code=1).stderr
    assert "two stores" in error
    cli("validate", cwd=feature)
    assert "two stores" in cli("install", "codex", cwd=feature, code=1).stderr
    subprocess.run(re.search("`(.*?)`", error)[1], shell=True, cwd=feature, check=True)
    (feature / ".spacekit").rename(tmp_path / "away")
    assert entries(feature) == entries(top) == ["First.", "Second."]


def test_an_empty_folder_does_not_hide_the_store(top):
    write(top, "Fact.")
    (top / ".spacekit").mkdir()
    with pytest.raises(StoreError, match="Remove that folder"):
        entries(top)


@pytest.mark.slow
def test_a_space_that_was_moved_stops_until_its_store_has_followed(top):
    cli("init", "ai", cwd=top)
    cli("remember", "assistant", "Fact.", cwd=top / "ai")
    commit_all(top)
    git(top, "mv", "ai", "brain")
    stores = top / ".git/spacekit"
    assert f"{stores}/ai/store.db" in cli("prompt", "assistant", cwd=top / "brain", code=1).stderr
    assert "earlier Space" in cli("init", "ai", cwd=top, code=1).stderr
    cli("init", "other", cwd=top)
    assert cli("remember", "assistant", "Fact.", cwd=top / "other").stderr == ""
    (stores / "ai/store.db").rename(stores / "brain/store.db")
    assert entries(top / "brain") == ["Fact."]


def test_a_moved_space_with_no_name_is_told_how_to_get_its_entries(top, caplog):
    commit_all(write_files(top / "ai", notes_space()))
    write(top / "ai", "Before.")
    git(top, "mv", "ai", "brain")
    write(top / "brain", "After.")
    subprocess.run(re.search("`(.*?)`", caplog.text)[1], shell=True, cwd=top, check=True)
    assert entries(top / "brain") == ["After.", "Before."]


def test_git_init_inside_a_space_keeps_its_store(top):
    write(app := write_files(top / "app", notes_space()), "Fact.")
    git(app, "init", "-q")
    assert entries(app) == ["Fact."]


def test_a_worktree_that_was_copied_away_from_its_repository_makes_no_git_folder(root, tmp_path):
    write_files(root, notes_space() | {".git": f"gitdir: {tmp_path}/gone/worktrees/x\n"})
    write(root, "Fact.")
    assert (root / OLD).exists() and not (tmp_path / "gone").exists()


def test_install_moves_an_old_store_with_what_a_killed_process_left(old):
    crash = "import os, spacekit\nwith spacekit.Space.open('.').run('a') as run:\n"
    crash += "    run.remember('Last.')\n    os._exit(0)"
    subprocess.run([sys.executable, "-c", crash], cwd=old, check=True)
    assert (old / f"{OLD}-wal").stat().st_size
    assert "would move the store" in cli("install", "codex", "--dry-run", cwd=old).stdout
    assert (old / OLD).exists() and not (old / NEW).exists()
    assert f"moved the store to {old / NEW}" in cli("install", "codex", cwd=old).stdout
    assert not (old / ".spacekit").exists()
    git(old, "clean", "-xdfq")
    assert entries(old) == ["Last.", "Old."]


def test_the_space_that_installs_follows_its_store(old):
    with Space.open(old) as space:
        assert space.clients.install("codex").store_moved_to == str(old / NEW)
        assert texts(space.store.entries()) == ["Old."]


def test_install_leaves_a_store_that_is_open(old):
    with Space.open(old) as space:
        remember(space, "Before.")
        assert "because it is open" in cli("install", "codex", cwd=old).stderr
        assert "because it is open" in space.clients.install("codex").warnings[-1]
        remember(space, "After.")
    assert entries(old) == ["After.", "Before.", "Old."] and not (old / NEW).exists()


@pytest.mark.parametrize("link", [".spacekit", OLD])
def test_install_leaves_a_link(old, tmp_path, link):
    (old / link).rename(tmp_path / "volume")
    (old / link).symlink_to(tmp_path / "volume")
    assert "because it is a link" in cli("install", "codex", cwd=old).stderr
    assert entries(old) == ["Old."] and not (old / NEW).exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    "mount", ["mount --bind .spacekit .spacekit", "mount -t tmpfs x .spacekit"]
)
def test_install_leaves_a_mount(old, mount):
    inside = ["unshare", "--mount", "--map-root-user", "sh", "-ec"]
    if sys.platform != "linux" or subprocess.run([*inside, mount], cwd=old).returncode:
        pytest.skip("this system does not let a test mount a folder for itself")
    script = f"{mount}; spacekit remember a New.; spacekit install codex; spacekit store list"
    done = subprocess.run([*inside, script], cwd=old, capture_output=True, text=True, check=True)
    assert "The store stays" in done.stderr and "New." in done.stdout and not (old / NEW).exists()


def test_install_leaves_a_store_that_is_named_or_has_company(old):
    cli("install", "codex", cwd=old, env={"SPACEKIT_STORE": os.fspath(old / OLD)})
    write_files(old, {".spacekit/backup.jsonl": ""})
    before = snapshot(old / ".spacekit")
    assert "other files" in cli("install", "codex", cwd=old).stderr
    assert snapshot(old / ".spacekit") == before
