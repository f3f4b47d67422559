"""`--ref` on `prompt` and `recall`."""

import pytest

from tests.support import cli, cli_json, commit_all, git, notes_space, write_files

COMMANDS = [("prompt", "a"), ("recall", "a", "refunds")]
NOTES = "memory/notes.memory.md"


@pytest.mark.slow
@pytest.mark.parametrize("command", COMMANDS)
def test_seeds_come_from_the_commit_and_entries_from_the_store(root, command):
    first = commit_all(write_files(root, notes_space() | {NOTES: "Refunds take 30 days.\n"}))
    git(root, "tag", "v1")
    commit_all(write_files(root, {NOTES: "Refunds take 14 days.\n"}))
    cli("remember", "a", "Wants refunds by cheque.", cwd=root)
    assert "14 days" in cli(*command, cwd=root).stdout
    text = cli(*command, "--ref", "v1", cwd=root).stdout
    assert "30 days" in text and "cheque" in text and "14 days" not in text
    run = cli_json(*command, "--ref", "v1", cwd=root)["run"]
    assert first in cli("trace", run, "--json", cwd=root).stdout


@pytest.mark.parametrize("command", COMMANDS)
def test_a_wrong_ref_is_an_error(root, command):
    commit_all(write_files(root, notes_space()))
    for ref in ("nope", ""):
        assert "names no commit" in cli(*command, "--ref", ref, cwd=root, code=1).stderr
