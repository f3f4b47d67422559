"""From an empty folder to two running deployments, with real git and the real command."""

import subprocess

import pytest

from tests.support import cli, cli_json, commit_all, git, shown, snapshot, write_files

AGENT = "---\nmemory:\n  read: {0}\n  write: {0}\n---\nAnswer the customer.\n"
FACTS = {"eu": "The Lisbon desk closes at five.", "us": "The Denver desk closes at six."}


@pytest.mark.slow
def test_author_commit_pack_deploy_and_deploy_again(tmp_path):
    repository, store = tmp_path / "repository", tmp_path / "store.db"
    first, second = tmp_path / "first.zip", tmp_path / "second.zip"

    def deployed(bundle, instance, *command):
        return cli_json(*command, "--space", bundle, "--store", store, "--instance", instance)

    cli("init", repository)
    git(repository, "init", "-q", "-b", "main")
    hook = ".git/hooks/pre-commit"
    write_files(repository, {hook: "#!/bin/sh\nexec spacekit validate --staged\n"})
    (repository / hook).chmod(0o755)
    start = commit_all(repository, "Start a Space")

    # A binding with a typing error does not get into history.
    write_files(
        repository,
        {
            "memory/desks.memory.md": "Desks open at eight.\n",
            "agents/desk.agent.md": AGENT.format("dseks"),
        },
    )
    git(repository, "add", "-A")
    blocked = subprocess.run(
        ["git", "commit", "-m", "Add the desk"], cwd=repository, capture_output=True, text=True
    )
    assert blocked.returncode == 1
    assert "missing-memory" in blocked.stderr and "Did you mean 'desks'?" in blocked.stderr
    assert git(repository, "rev-parse", "HEAD") == start

    write_files(repository, {"agents/desk.agent.md": AGENT.format("desks")})
    commit = commit_all(repository, "Add the desk")
    old = cli_json("pack", "-o", first, cwd=repository)
    assert (old["commit"], old["dirty"]) == (commit, False)
    cli("verify", first, "--digest", old["digest"])
    for instance, fact in FACTS.items():
        assert deployed(first, instance, "remember", "desk", fact)["outcome"] == "added"

    # The seed changes and the memory gets a new name.
    git(repository, "mv", "memory/desks.memory.md", "memory/offices.memory.md")
    write_files(
        repository,
        {
            "memory/offices.memory.md": "---\nrenamed_from: desks\n---\nDesks open at nine.\n",
            "agents/desk.agent.md": AGENT.format("offices"),
        },
    )
    commit_all(repository, "Open later, and rename the memory")
    new = cli_json("pack", "-o", second, cwd=repository)
    assert new["digest"] != old["digest"]
    for instance, fact in FACTS.items():
        result = deployed(second, instance, "prompt", "desk")
        assert "open at nine" in result["prompt"] and "open at eight" not in result["prompt"]
        assert shown(result["prompt"]) == [fact]
        assert result["events"][0]["bundle"] == new["digest"]

    rolled_back = deployed(first, "eu", "prompt", "desk")["prompt"]
    assert "open at eight" in rolled_back and shown(rolled_back) == [FACTS["eu"]]

    assert git(repository, "status", "--porcelain") == ""
    history = git(repository, "log", "--all", "--patch").encode()
    for content in (history, second.read_bytes(), *snapshot(repository).values()):
        assert not any(fact.encode() in content for fact in FACTS.values())
