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


@pytest.mark.slow
def test_a_shared_policy_changes_and_a_case_stops_it(tmp_path, monkeypatch):
    repository, policy = tmp_path / "repository", "shared/memory/policy.memory.md"
    monkeypatch.setenv("PRE_COMMIT_HOME", str(tmp_path / "pre-commit"))
    write_files(repository, {policy: "## Refunds\nWithin 30 days.\n\n## Hours\nWe open at nine.\n"})
    git(repository, "init", "-q")
    cases = {"billing": "refund, finds: [30 days]", "onboarding": "opening hours, finds: [at nine]"}
    for name, check in cases.items():
        hooks, space = cli_json("init", name, cwd=repository)["hook"], repository / name
        cli("vendor", "add", "company", "../shared", cwd=space)
        cli("attach", "assistant", "company/policy", "--load", "on-demand", cwd=space)
        case = f"- name: {name} finds the policy\n  recall: {{query: {check}}}\n"
        write_files(space, {"agents/assistant.tests.yaml": case})
    write_files(repository, {".pre-commit-config.yaml": hooks})
    subprocess.run(["pre-commit", "install"], cwd=repository, check=True, capture_output=True)
    start = commit_all(repository, "Share the policy")
    cli("validate", "--strict", cwd=repository)

    write_files(repository, {policy: (repository / policy).read_text().replace("30", "14")})
    assert cli("validate", cwd=repository).stdout.count("vendor-behind") == 2
    cli("vendor", "update", "--check", cwd=repository, code=1)
    assert cli("vendor", "update", cwd=repository).stdout.count("+Within 14 days.") == 2
    git(repository, "add", "-A")
    blocked = subprocess.run(
        ["git", "commit", "-m", "Shorten refunds"], cwd=repository, capture_output=True, text=True
    )
    assert "billing/agents/assistant.tests.yaml:2: failed" in blocked.stderr
    assert "1 of 2 cases failed" in blocked.stderr and git(repository, "rev-parse", "HEAD") == start
    bundle = tmp_path / "space.zip"
    assert "30 days" in cli("pack", "-o", bundle, cwd=repository / "billing", code=1).stderr
    assert not bundle.exists()
    cli("pack", "-o", bundle, cwd=repository / "onboarding")
    said = cli("diff", "--markdown", cwd=repository).stdout
    assert "`billing finds the policy` now fails" in said and "onboarding finds" not in said
    assert "- lost company/policy:2 in recall: [Refunds] Within 30 days." in said

    file = repository / "billing/agents/assistant.tests.yaml"
    file.write_text(file.read_text().replace("30", "14"))
    assert commit_all(repository, "Shorten refunds") != start
