"""Linked worktrees share the default store."""

import pytest

from tests.authoring.clients.conftest import FILES
from tests.support import cli, commit_all, git, write_files


def entries(folder):
    return cli("store", "list", cwd=folder).stdout


@pytest.mark.parametrize("below", ["", "ai/"])
def test_memory_outlives_its_worktree(tmp_path, below):
    top = write_files(tmp_path / "shop", {below + path: text for path, text in FILES.items()})
    commit_all(top)
    git(top, "worktree", "add", "-q", tmp_path / "feature")
    assert cli("remember", "coder", "From there.", cwd=tmp_path / "feature" / below).stderr == ""
    git(top, "worktree", "remove", tmp_path / "feature")
    assert "From there." in entries(top / below)
    assert git(top, "status", "--short") == ""


def test_a_space_that_only_the_branch_has_keeps_its_memory_after_the_merge(tmp_path):
    commit_all(top := write_files(tmp_path / "shop", {"README": ""}))
    git(top, "worktree", "add", "-q", feature := tmp_path / "feature")
    commit_all(write_files(feature / "ai", FILES))
    cli("remember", "coder", "From there.", cwd=feature / "ai")
    assert git(top, "status", "--short") == ""
    git(top, "merge", "-q", "feature")
    assert "From there." in entries(top / "ai")


def test_another_space_in_the_same_place_does_not_share(top, tmp_path):
    commit_all(write_files(top, {"spacekit.toml": 'name = "shop"\n'}))
    git(top, "worktree", "add", "-q", feature := tmp_path / "feature")
    write_files(feature, {"spacekit.toml": 'name = "blog"\n'})
    assert "another name" in cli("remember", "coder", "Of the blog.", cwd=feature).stderr
    git(feature, "clean", "-xdfq")
    assert "Of the blog." in entries(feature) and "Of the blog." not in entries(top)


def test_the_worktrees_of_a_bare_repository_share_too(top, tmp_path):
    commit_all(top)
    git(tmp_path, "clone", "-q", "--bare", top, "bare.git")
    for name in ("one", "two"):
        git(tmp_path / "bare.git", "worktree", "add", "-q", tmp_path / name)
    cli("remember", "coder", "From one.", cwd=tmp_path / "one")
    git(tmp_path / "bare.git", "worktree", "remove", tmp_path / "one")
    assert "From one." in entries(tmp_path / "two")


def test_a_submodule_has_its_own_store_and_shares_it_with_its_worktrees(top, tmp_path):
    commit_all(top)
    commit_all(outer := write_files(tmp_path / "outer", {"README": ""}))
    git(outer, "-c", "protocol.file.allow=always", "submodule", "add", "-q", top, "inner")
    git(outer / "inner", "worktree", "add", "-q", tmp_path / "feature")
    cli("remember", "coder", "From there.", cwd=tmp_path / "feature")
    assert (outer / ".git/modules/inner/spacekit/store.db").exists()
    assert "From there." in entries(outer / "inner")


def test_init_in_a_worktree_names_the_space_after_the_main_checkout(tmp_path):
    commit_all(top := write_files(tmp_path / "shop", {"README": ""}))
    git(top, "worktree", "add", "-q", feature := tmp_path / "feature")
    assert "Its name is 'shop'" in cli("init", cwd=feature).stdout
