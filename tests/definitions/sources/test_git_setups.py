"""Git LFS, submodules, reftable, and repositories that git refuses."""

import os
import shlex
import shutil
import subprocess

import pytest

from spacekit import Space, SpacekitError
from spacekit.core.text import digest
from tests.support import cli, commit_all, git, notes_space, prompt_of, write_files

NOTES, AGENT = "memory/notes.memory.md", "agents/a.agent.md"
POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{digest('x')}\nsize 1\n"
BROKEN = "---\nshared: perhaps\n---\n"


@pytest.mark.parametrize("path", [NOTES, AGENT])
def test_an_lfs_pointer_is_no_seed_and_no_agent(root, tmp_path, path):
    commit_all(write_files(root, notes_space() | {path: POINTER}))
    bundle = tmp_path / "space.zip"
    for command in (
        ("pack", "--ref", "HEAD", "-o", bundle),
        ("pack", "-o", bundle),
        ("validate", "--staged"),
        ("prompt", "a"),
    ):
        done = cli(*command, cwd=root, code=1)
        assert "Git LFS pointer" in done.stdout + done.stderr
    assert not bundle.exists()


@pytest.mark.parametrize(
    ("text", "codes"),
    [
        (POINTER.replace("\n", "\r\n"), ["unreadable"]),
        (POINTER.rstrip(), ["unreadable"]),
        (POINTER.replace("git-lfs", "hawser"), ["unreadable"]),
        (POINTER.replace("oid", f"ext-0-zip sha256:{digest('y')}\noid"), ["unreadable"]),
        (f"A pointer looks like this:\n\n```\n{POINTER}```\n", []),
        (f"{POINTER}\nThat is a pointer.\n", []),
        ("version https://git-lfs.github.com/spec/v1 starts a pointer.\n", []),
    ],
)
def test_only_a_whole_pointer_is_refused(open_space, text, codes):
    space = open_space(notes_space() | {NOTES: text, "memory/logo.png": POINTER})
    assert [finding.code for finding in space.validate()] == codes


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="Git LFS is not installed.")
def test_a_seed_that_lfs_tracks_runs_only_from_a_full_checkout(open_space, root):
    space = open_space(notes_space())
    git(root, "init", "-q")
    git(root, "lfs", "install", "--local")
    git(root, "lfs", "track", "*.memory.md")
    commit_all(root)
    assert "Seed." in prompt_of(space)
    with pytest.raises(SpacekitError, match="tracked by Git LFS"):
        space.blame("notes")
    assert "Git LFS pointer" in cli("validate", "--ref", "HEAD", cwd=root, code=1).stdout
    git(root, "lfs", "untrack", "*.memory.md")
    git(root, "add", "--renormalize", ".")
    cli("validate", "--staged", cwd=root)


def add_submodule(top, origin):
    git(top, "-c", "protocol.file.allow=always", "submodule", "add", "-q", origin, "sub")


@pytest.mark.slow
@pytest.mark.parametrize("linked", [False, True])
@pytest.mark.parametrize("flags", [[], ["-a"], ["README.md"]])
@pytest.mark.parametrize("start", ["spacekit {} --space sub/s", "cd sub/s && spacekit {}"])
def test_a_superprojects_hook_checks_a_submodule(root, tmp_path, linked, flags, start):
    commit_all(write_files(tmp_path / "origin", {f"s/{p}": t for p, t in notes_space().items()}))
    commit_all(write_files(root, {"README.md": "One."}))
    top = tmp_path / "linked" if linked else root
    if linked:
        git(root, "worktree", "add", "-q", top)
    add_submodule(top, tmp_path / "origin")
    hook = root / ".git/hooks/pre-commit"
    hook.write_text(f"#!/bin/sh\n{start.format('validate --staged')}\n")
    hook.chmod(0o755)

    def commit(text):
        git(write_files(top, {"README.md": text}), "add", "README.md")
        command = ["git", "commit", "-m", "Change", *flags]
        return subprocess.run(command, cwd=top, capture_output=True, text=True)

    assert "No findings in 1 staged Space." in commit("Two.").stderr
    git(write_files(top / "sub/s", {NOTES: BROKEN}), "add", ".")
    done = commit("Three.")
    assert done.returncode and "bad-setting" in done.stderr


def test_a_submodule_that_is_not_checked_out_is_an_error(root, tmp_path):
    commit_all(write_files(tmp_path / "origin", notes_space()))
    git(root, "init", "-q")
    add_submodule(root, tmp_path / "origin")
    commit_all(root)
    git(root, "submodule", "deinit", "-q", "sub")
    for option in ("--staged", "--ref=HEAD"):
        done = cli("validate", option, "--space", "sub", cwd=root, code=1)
        assert "git submodule update --init" in done.stderr


def commit_of(space):
    with space.run("a") as run:
        return run.remember(f"Run {run.id}.").entry.commit


@pytest.mark.parametrize("linked", [False, True])
@pytest.mark.parametrize("format", ["files", "reftable"])
def test_runs_follow_head_and_seldom_start_git(root, tmp_path, monkeypatch, format, linked):
    options = ["--ref-format=reftable"] if format == "reftable" else []
    if subprocess.run(["git", "init", "-q", *options, root], capture_output=True).returncode:
        pytest.skip("This git cannot make a reftable repository. That needs 2.45.")
    first = commit_all(write_files(root, notes_space()))
    top = tmp_path / "linked" if linked else root
    if linked:
        git(root, "worktree", "add", "-q", top)
    with Space.open(top, ":memory:") as space:
        assert commit_of(space) == first
        second = commit_all(write_files(top, {NOTES: "Newer.\n"}))
        assert commit_of(space) == second
        git(top, "switch", "-q", "--detach", first)
        assert commit_of(space) == first
        git(top, "switch", "-q", "--orphan", "empty")
        write_files(top, notes_space())
        assert commit_of(space) is None
        git(root, "update-ref", "refs/heads/empty", second)
        git(root, "pack-refs", "--all")
        trace = tmp_path / "trace"
        trace.touch()
        monkeypatch.setenv("GIT_TRACE", str(trace))
        assert {commit_of(space) for _ in range(10)} == {second}
    asked = trace.read_text().count("--show-toplevel")
    assert asked in ((1, 2) if format == "reftable" else (0,))  # A new minute may begin.


@pytest.mark.slow
@pytest.mark.parametrize("command", [["diff"], ["blame", "notes"], ["validate", "--staged"]])
def test_another_users_clone_gets_gits_reason_and_remedy(tmp_path, command):
    top = write_files(tmp_path / "their clone", {f"s/{p}": t for p, t in notes_space().items()})
    commit_all(top)
    env = {"GIT_TEST_ASSUME_DIFFERENT_OWNER": "1", "GIT_CONFIG_GLOBAL": str(tmp_path / "config")}
    said = cli(*command, cwd=top / "s", env=env, code=1).stderr
    assert "dubious ownership" in said and "git init" not in said
    subprocess.run(shlex.split(said.split("`")[1]), env=os.environ | env, check=True)
    cli(*command, cwd=top / "s", env=env)


def test_any_other_refusal_gets_gits_reason(root):
    commit_all(write_files(root, notes_space()))
    write_files(root, {".git/config": "[broken"})
    said = cli("diff", cwd=root, code=1).stderr
    assert "bad config line" in said and "git init" not in said
