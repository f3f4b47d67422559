"""One team's repository, through both kinds of `install` and all that happens to it afterwards."""

import re
import subprocess

import pytest

from spacekit import Space
from tests.authoring.clients.monorepo import PRIVATE, RULES, TO_ADD, monorepo
from tests.authoring.clients.support import ALL, files_in
from tests.support import BIN, cli, commit_all, git, write_files

PRETTIER = BIN.parent / "prettier/node_modules/.bin/prettier"


def rule_files(top):
    names = (*RULES, PRIVATE, "CLAUDE.md")
    return {path: data for path, data in files_in(top).items() if path.endswith(names)}


def change(top, path, old, new):
    (top / path).write_text((top / path).read_text().replace(old, new))
    cli("sync", cwd=top)
    commit_all(top)


@pytest.mark.slow
@pytest.mark.skipif(not PRETTIER.exists(), reason="npm was not there to install Prettier")
@pytest.mark.parametrize("link", [True, False])
def test_the_whole_story(tmp_path, link):
    top = monorepo(tmp_path / "shop", link)
    before = rule_files(top)

    # Memory alone: the command that `init` prints touches no rule.
    said = cli("init", cwd=top).stdout
    assert "spacekit add" not in said
    [command] = re.findall(r"Next: spacekit (.*)", said)
    assert command == "install claude codex cursor gemini"
    cli(*command.split(), "copilot", cwd=top)
    assert rule_files(top) == before and not list(top.rglob("spacekit*.md*"))
    with Space.open(top) as space:
        agent = space.agent("assistant")
        assert (agent.instructions, agent.memories) == ("", ("notes",)) and "forget" in agent.tools
        assert space.validate() == []
    commit_all(top)

    # Rules on request.
    added = cli("add", *TO_ADD.split(), "CLAUDE.md", "--attach", "assistant", cwd=top)
    assert "git ignores it" in added.stdout + added.stderr
    with Space.open(top) as space:
        paths = {read.name: read.paths for read in space.agent("assistant").reads}
    assert (paths["web/AGENTS"], paths["web/rules/ts"]) == (("web/**",), ("web/**/*.ts",))
    cli("install", "--sync", *ALL, cwd=top)
    commit_all(top)
    assert "interviewing" not in git(top, "log", "-p") and (top / PRIVATE).exists()
    assert not list((top / ".cursor/rules").glob("*web*"))  # Cursor has the originals.
    assert all(rule_files(top)[path] == before[path] for path in RULES if path.startswith("web/"))

    # Two branches change distant lines of one rule.
    start = git(top, "rev-parse", "HEAD")
    for number in (1, 10):
        git(top, "checkout", "-q", "-b", f"branch-{number}", start)
        change(top, "memory/rules/go.memory.md", f"rule {number}.", f"rule {number}, changed.")
    git(top, "merge", "-q", "branch-1")
    cli("sync", "--check", cwd=top)
    assert (top / ".cursor/rules/go.mdc").read_text().count("changed") == 2

    # Prettier changes the sources once, and then both checks pass.
    for options in ([], ["--single-quote", "--tab-width", "4", "--prose-wrap", "always"]):
        prettier = [PRETTIER, ".", *options]
        subprocess.run([*prettier, "--write"], cwd=top, check=True, capture_output=True)
        cli("sync", cwd=top)
        subprocess.run([*prettier, "--write"], cwd=top, check=True, capture_output=True)
        cli("sync", "--check", cwd=top)
        subprocess.run([*prettier, "--check"], cwd=top, check=True, capture_output=True)
    commit_all(top)

    # A clone without links.
    git(tmp_path, "clone", "-q", "-c", "core.symlinks=false", top, "clone")
    assert "Nothing to change" in cli("sync", cwd=tmp_path / "clone").stdout
    change(tmp_path / "clone", "memory/AGENTS.memory.md", "linter", "tests")
    assert not link or (tmp_path / "clone/CLAUDE.md").read_text() == "AGENTS.md"

    # Leaving names a rule that has no file to go back to.
    write_files(top, {"memory/new.memory.md": "Sign your commits.\n"})
    cli("attach", "assistant", "new", cwd=top)
    cli("sync", cwd=top)
    lost = cli("uninstall", *ALL, cwd=top).stderr
    assert "memory/new.memory.md" in lost and "AGENTS.memory" not in lost
    after = rule_files(top)
    assert after.pop(".cursor/rules/go.mdc").count(b"changed") == 2
    assert after == {path: before[path] for path in after} and len(after) == len(before) - 1
    assert not [path for path in files_in(top) if "spacekit" in path and "/" in path]
