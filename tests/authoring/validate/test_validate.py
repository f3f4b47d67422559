"""`validate`: findings across files, output formats, git sources and the pre-commit hook."""

import json
import os
import re
import shutil
import subprocess

import pytest

from spacekit import Space
from spacekit.definitions.findings import CODES
from tests.support import (
    GITHUB_TOKEN,
    REPOSITORY,
    cli,
    cli_json,
    commit_all,
    git,
    notes_space,
    write_files,
)

NOTES = "memory/notes.memory.md"


def findings(root, files):
    with Space.open(write_files(root, notes_space() | files)) as space:
        return space.validate()


def reader(read):
    return {"agents/b.agent.md": f"---\nmemory:\n  read: {read}\n---\n"}


def examples(body):
    return {NOTES: f"---\nkind: examples\n---\n{body}"}


def codes(result):
    return [(finding["path"], finding["code"]) for finding in result["findings"]]


def test_a_clean_space_has_no_findings_and_gets_no_store(sample):
    litter = [".notes.memory.md.swp", "notes.memory.md~", ".#notes.memory.md", "#notes.memory.md#"]
    litter += ["4913", "README.md", "chart.png", "a.memory.md.orig", "._a.memory.md"]
    write_files(sample, {f"memory/{name}": b"\xff" for name in litter})
    assert cli_json("validate", "--strict", cwd=sample) == {"findings": []}
    assert not (sample / ".spacekit").exists()


@pytest.mark.parametrize(
    ("files", "code", "says"),
    [
        (reader("note"), "missing-memory", "Did you mean 'notes'?"),
        (reader("[{name: gone, optional: true}]"), "missing-optional", "'gone'"),
        (reader("notes"), "not-shared", "'b' reads"),
        ({"memory/spare.memory.md": ""}, "unused-memory", "attach AGENT spare"),
        ({"agents/a.agent.md": "---\nmemory: {write: notes}\n---\n"}, "never-read", "imply"),
        ({NOTES: "word " * 41_000}, "large-prompt", "'notes'"),
        ({"memory/extra.md": ""}, "not-loaded", "extra.memory.md"),
        ({"memory/v1.2.Memory.md.txt": ""}, "not-loaded", "to v1.2.memory.md."),
        ({"memory/a.memory.MD": ""}, "not-loaded", "exactly .memory.md"),
        ({"memory/a.memory.md.txt": ""}, "not-loaded", "exactly .memory.md"),
        ({"docs/a.memory.md": ""}, "not-loaded", "outside memory/"),
        ({"memory/a.agent.md": ""}, "not-loaded", "outside agents/"),
        ({"memory/keys.env": GITHUB_TOKEN}, "credential", "GitHub"),
        ({"agents/A.agent.md": ""}, "name-collision", "macOS"),
        ({"agents/é.agent.md": "", "agents/e\u0301.agent.md": ""}, "name-collision", "Unicode"),
        ({"agents/a\nb.agent.md": ""}, "bad-name", "printable"),
        (
            {f"agents/{name}.agent.md": "---\nrenamed_from: old\n---\n" for name in "bc"},
            "rename-conflict",
            "also says",
        ),
        (examples("## a\nWrite to kim@shop.org\n"), "personal-data", "e-mail"),
        (
            examples("## a\nCard 4111 1111 1111 1111, order 4111111111111112\n"),
            "personal-data",
            "card",
        ),
        (examples("## a\nOne\n## a\nTwo\n"), "bad-example", "also on line 4"),
        (examples("## a\n```yaml\ntype: episodic\n```\nText\n"), "bad-example", "feedback_id"),
        (examples("## a\n```yaml\nmetadata: 3\n```\nText\n"), "bad-setting", "mapping"),
        (examples("## a\n```\nText\n## b\nText\n"), "bad-example", "never closed"),
        (examples("## a\n\n## b\nText\n"), "bad-example", "no text"),
    ],
)
def test_findings(root, files, code, says):
    [finding] = findings(root, files)
    assert (finding.code, finding.severity) == (code, CODES[code].severity)
    assert says in f"{finding.message} {finding.help}"


def test_settings_and_ignore_silence_warnings(root):
    files = reader("notes") | {NOTES: "---\nshared: false\n---\n"}
    files |= {"memory/spare.memory.md": "---\nspacekit:\n  ignore: unused-memory\n---\n"}
    assert findings(root, files) == []


def test_a_linked_folder_outside_is_an_error(root, tmp_path):
    write_files(root, notes_space())
    (root / "memory/more").symlink_to(tmp_path)
    assert [finding.code for finding in findings(root, {})] == ["outside-space"]


@pytest.mark.slow
def test_all_findings_come_in_one_pass_and_secrets_are_not_echoed(root):
    broken = {NOTES: f"---\nshared: maybe # {GITHUB_TOKEN}\n---\n"} | reader("[note, ../x]")
    write_files(root, notes_space() | broken)
    assert len(cli_json("validate", cwd=root, code=1)["findings"]) == 4
    for format in ("text", "json", "github", "sarif"):
        done = cli("validate", "--format", format, cwd=root, code=1)
        assert GITHUB_TOKEN[4:] not in done.stdout + done.stderr
    printed = cli("validate", cwd=root, code=1).stdout
    assert "agents/b.agent.md:3:10: error[missing-memory]" in printed
    assert "     3 |   read: [note, ../x]\n       |          ^\n" in printed


def test_warnings_fail_only_when_strict(root):
    write_files(root, notes_space() | {"memory/spare.memory.md": ""})
    assert "unused-memory" in cli("validate", cwd=root).stdout
    cli("validate", "--strict", cwd=root, code=1)


def test_text_cannot_break_out_of_a_github_annotation(root):
    write_files(root, notes_space() | {"memory/a,b::c%0A\n::error::x.md": ""})
    write_files(root, reader('"x%0A::stop-commands::y"'))
    first, second = cli("validate", "--format", "github", cwd=root, code=1).stdout.splitlines()
    assert first.startswith("::error file=agents/b.agent.md,line=3,col=9,title=")
    assert "x%250A::stop" in first
    assert second.startswith("::warning file=memory/a%2Cb%3A%3Ac%250A%0A%3A%3Aerror%3A%3Ax.md,")


@pytest.mark.parametrize("format", ["github", "sarif"])
@pytest.mark.parametrize("start", ["", "desk", "desk/memory"])
def test_a_code_host_gets_paths_from_the_top_of_the_repository(root, format, start):
    git(root, "init", "-q")
    write_files(root / "desk", notes_space() | reader("gone"))
    printed = cli("validate", "--format", format, cwd=root / start, code=1).stdout
    assert re.findall(r"[\w/]+\.agent\.md", printed) == ["desk/agents/b.agent.md"]


def test_two_formats_are_wrong_usage(sample):
    assert cli("validate", "--json", "--format", "sarif", cwd=sample, code=2).stdout == ""


def test_sarif(root):
    write_files(root, notes_space() | {"memory/my notes.memory.md": "---\nscop: a\n---\n"})
    log = json.loads(cli("validate", "--format", "sarif", cwd=root).stdout)
    [run] = log["runs"]
    assert (log["version"], run["tool"]["driver"]["name"]) == ("2.1.0", "spacekit")
    result = run["results"][1]
    assert run["tool"]["driver"]["rules"][result["ruleIndex"]]["id"] == "mistyped-setting"
    assert result["level"] == "warning"
    assert result["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "memory/my%20notes.memory.md"},
        "region": {"startLine": 2, "startColumn": 1},
    }


@pytest.mark.parametrize("source", [[], ["--staged"], ["--ref", "HEAD"]])
def test_a_repositorys_root_stands_for_every_space_below(root, source):
    for folder in ("", "one", "deep/two"):
        write_files(root / folder, notes_space() | reader("gone"))
    write_files(root, {"src/agents/tool.py": "", ".github/agents/x.agent.md": "---\n"})
    commit_all(root)
    paths = [f"{folder}agents/b.agent.md" for folder in ("", "deep/two/", "one/")]
    result = cli_json("validate", *source, cwd=root, code=1)
    assert codes(result) == [(path, "missing-memory") for path in paths]
    assert len(cli_json("validate", *source, cwd=root / "one/memory", code=1)["findings"]) == 1


def test_staged_and_ref_do_not_see_the_work_tree(root):
    commit_all(write_files(root, notes_space()))
    write_files(root, reader("new") | {"memory/new.memory.md": ""})
    git(root, "add", "agents")
    cli("validate", cwd=root)
    cli("validate", "--ref", "HEAD", cwd=root)
    assert "missing-memory" in cli("validate", "--staged", cwd=root, code=1).stdout


@pytest.mark.slow
def test_no_space_and_no_git(root, sample, tmp_path):
    assert "no Space" in cli("validate", cwd=root, code=1).stderr
    git(root, "init", "-q")
    cli("validate", "--staged", cwd=root)
    cli("validate", cwd=sample, env={"PATH": str(tmp_path)})
    assert (
        "git" in cli("validate", "--staged", cwd=sample, env={"PATH": str(tmp_path)}, code=1).stderr
    )


@pytest.mark.slow
def test_the_hook_with_real_pre_commit(root, tmp_path, monkeypatch):
    """pre-commit builds the hook's environment from a copy of this repository."""
    offered = tmp_path / "offered"
    shutil.copytree(REPOSITORY / "spacekit", offered / "spacekit")
    for name in ("pyproject.toml", "README.md", ".pre-commit-hooks.yaml", ".gitignore"):
        shutil.copy(REPOSITORY / name, offered)
    hooks = {
        "repo": str(offered),
        "rev": commit_all(offered),
        "hooks": [{"id": "spacekit-validate"}, {"id": "spacekit-test"}, {"id": "spacekit-sync"}],
    }
    write_files(root, {".pre-commit-config.yaml": json.dumps({"repos": [hooks]})})
    space = write_files(root / "service", notes_space())
    monkeypatch.setenv("PRE_COMMIT_HOME", str(tmp_path / "pre-commit"))
    monkeypatch.setenv("VIRTUALENV_NO_PERIODIC_UPDATE", "1")
    monkeypatch.setenv("PIP_DISABLE_PIP_VERSION_CHECK", "1")
    # Compile what the new environment imports once, and the rest of what it installs never.
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    monkeypatch.setenv("PIP_COMPILE", "0")
    git(root, "init", "-q")
    cli("install", "--sync", "codex", cwd=root)
    install = ["pre-commit", "install", "-t", "pre-commit", "-t", "commit-msg"]
    subprocess.run(install, cwd=root, check=True, capture_output=True)

    def blocked(folder, *options):
        command = ["git", "commit", "-m", "Change", *options]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        return done.returncode == 1 and "error[missing-memory]" in done.stderr

    git(root, "add", "-A")
    said = subprocess.run(["git", "commit", "-m", "First"], cwd=root, capture_output=True).stderr
    assert re.findall(rb"spacekit (\w+)\.+Passed", said) == [b"validate", b"test", b"sync"], (
        "each once"
    )
    os.remove(space / NOTES)
    assert blocked(root, "-a"), "a commit that only deletes"
    git(root, "checkout", "-q", ".")
    git(root, "worktree", "add", "-q", tmp_path / "linked")
    write_files(tmp_path / "linked/service", reader("new") | {"memory/new.memory.md": ""})
    git(tmp_path / "linked", "add", "service/agents")
    assert blocked(tmp_path / "linked"), "an agent staged while its memory is untracked"
    commit_all(tmp_path / "linked")


def test_every_code_is_documented():
    page = (REPOSITORY / "docs/reference/findings.md").read_text(encoding="utf-8")
    for name, code in CODES.items():
        silenced = "yes" if code.ignorable else "no"
        assert f"| `{name}` | {code.severity} | {silenced} | {code.summary} |" in page


@pytest.mark.parametrize("source", [[], ["--staged"], ["--ref", "HEAD"]])
def test_spaces_may_stand_in_a_folder_called_agents_or_memory(root, source):
    for folder in ("agents/bot", "memory/desk"):
        write_files(root / folder, notes_space())
    commit_all(root)
    checked = "2 staged Spaces" if "--staged" in source else "2 Spaces"
    assert f"No findings in {checked}" in cli("validate", *source, cwd=root).stderr


def test_a_space_that_git_does_not_hold_is_no_pass(root):
    commit_all(write_files(root, {"README.md": ""}))
    write_files(root / "new", notes_space())
    assert "no Space" in cli("validate", "--ref", "HEAD", cwd=root / "new", code=1).stderr
    assert "no Space" in cli("validate", "--staged", "--space", "typo", cwd=root, code=1).stderr
    assert "0 staged Spaces" in cli("validate", "--staged", "--space", "new", cwd=root).stderr
