"""A change of several files that fails halfway leaves all of them as they were."""

import os

import pytest

from spacekit import Space
from spacekit.authoring.edit.scaffold import init_space
from spacekit.core.files import write_all
from tests.authoring.failing_disk import PROBLEMS, fail_at_each_step
from tests.support import write_files

RULE = ".claude/rules/go.md"


@pytest.fixture
def project(tmp_path):
    files = {
        "agents/coder.agent.md": "Work in small steps.\n",
        "CLAUDE.md": "\ufeffAsk first.\r\n",
        RULE: "---\npaths: ['*.go']\n---\nWrap errors.\n",
        ".mcp.json": "{}\n",
    }
    top = write_files(tmp_path / "project", files)
    (top / ".mcp.json").chmod(0o600)
    return top


def test_init(tmp_path):
    assert fail_at_each_step(tmp_path, PROBLEMS[0], lambda: init_space(tmp_path / "new")) == 10


def test_add_install_sync_and_uninstall(project):
    with Space.open(project, ":memory:") as space:

        def steps(change):
            return fail_at_each_step(project, PROBLEMS[0], change)

        rules = [project / "CLAUDE.md", project / RULE]
        assert steps(lambda: space.edit.add(rules, attach="coder")) >= 8
        assert (project / "spacekit.clients.json").exists()
        assert steps(lambda: space.clients.install("claude", sync=True)) >= 8
        space.edit.set_seed("go", "Wrap all errors.")
        space.edit.set_instructions("coder", "Work in one step.")
        assert steps(space.clients.sync) >= 6
        assert steps(lambda: space.clients.uninstall("claude")) >= 8
    assert (project / "CLAUDE.md").read_bytes() == "\ufeffAsk first.\r\n".encode()


@pytest.mark.parametrize("problem", PROBLEMS)
def test_a_deleted_link_comes_back_as_a_link(tmp_path, problem):
    top = write_files(tmp_path / "top", {"target": "kept", "last": "gone"})
    (top / "link").symlink_to("target")
    files = {top / "link": None, top / "last": None, top / "a/b/new": b"new"}
    assert fail_at_each_step(top, problem, lambda: write_all(files)) == 4
    assert sorted(os.listdir(top)) == ["a", "target"]


def test_deletions_come_last_unless_the_name_is_only_respelled(tmp_path, monkeypatch):
    top, renamed, replace = write_files(tmp_path / "top", {"old": "", "a": ""}), [], os.replace

    def recording(*paths):
        renamed.extend(path.name for path in paths if not path.name.startswith("."))
        replace(*paths)

    monkeypatch.setattr(os, "replace", recording)
    write_all({top / "old": None, top / "z": b"", top / "A": b"", top / "a": None})
    assert renamed == ["a", "z", "A", "old"]
