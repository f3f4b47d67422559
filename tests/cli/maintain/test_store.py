"""The commands that look after a store, on every store."""

import re
import subprocess
import sys

import pytest

from tests.support import (
    cli,
    cli_json,
    json_lines,
    notes_space,
    remember,
    write_files,
)


@pytest.mark.slow
def test_the_commands_show_and_ask(root, store, tmp_path, monkeypatch):
    monkeypatch.chdir(write_files(root, notes_space("scope: user")))
    monkeypatch.setenv("SPACEKIT_STORE", store)
    user = ("--context", "user=7")
    notebook = cli_json("notebook", "create", "a", "--label", "Move", *user)["id"]
    written = cli_json("remember", "a", "Tea.", *user)
    id, read = written["entry"]["id"], cli_json("prompt", "a", *user)
    cli("store", "edit", id, "Coffee.", "--actor", "kim")
    asking = {
        "Coffee.": ["store", "forget", id],
        "kim wrote it later": ["store", "undo", written["run"]],
        "entries: 1": ["store", "erase", *user],
        "nothing": ["store", "prune"],
        "'Move'": ["notebook", "delete", notebook],
    }
    for says, command in asking.items():
        assert says in cli(*command, stdin="n\n", code=1).stderr
    listed = cli("store", "list", "--history").stdout
    assert listed.index("Coffee.") < listed.index("(edited by run") < listed.index("Tea.")
    monkeypatch.chdir(tmp_path)  # A store needs no Space.
    assert cli_json("replay", read["run"]) == read | {"complete": True}
    seen = json_lines(cli("trace", "--entry", id, "--list", "--json").stdout)
    assert [run["actor"] for run in seen] == ["kim", None, None]
    assert "notebooks: 1" in cli("store", "erase", *user, stdin="y\n").stdout
    assert "nothing" in cli("store", "erase", *user, "--yes").stdout
    assert cli_json("replay", read["run"])["complete"] is False


def test_a_mistyped_store_is_pointed_out_and_not_created(open_space, root, store):
    space = open_space(notes_space())
    for command in (["list"], ["prune", "--yes"], ["erase", "--context", "user=7", "--yes"]):
        assert "There is no store at" in cli("store", *command, "--store", store, cwd=root).stderr
    assert space.store.absent()
    remember(space, "Fact.")
    listed = cli("store", "list", "--store", store, cwd=root)
    assert "Fact." in listed.stdout and not listed.stderr


def test_a_missing_or_empty_store_does_not_replace_a_backup(open_space, root, store):
    space, backup = open_space(notes_space()), root / "backup.jsonl"
    cli("remember", "a", "Fact.", cwd=root)
    cli("store", "export", "-o", backup, cwd=root)
    good, export = backup.read_bytes(), ("store", "export", "-o", backup, "--store", store)
    assert "There is no store at" in cli(*export, cwd=root, code=1).stderr
    assert space.store.absent() and space.store.entries() == []
    assert "nothing to export" in cli(*export, cwd=root, code=1).stderr
    assert backup.read_bytes() == good


@pytest.mark.slow
def test_erasing_a_list_of_users_in_every_instance(sample, tmp_path):
    for contract in ("1", "2=", "3"):
        who = ("--context", f"contract_id={contract}", "--instance", "prod")
        cli("remember", "support", f"Of {contract}", *who, cwd=sample)
    done = cli("store", "erase", "--context", "contract_id=1", "--yes", cwd=sample)
    assert "nothing" in done.stdout and "warning: Other instances hold matches" in done.stderr
    path, erase = tmp_path / "users.txt", ("store", "erase", "--all-instances", "--from")
    for bad, says in [("7", "mapping"), ("a=1 b=2", "not a context"), ("contract_id=", "empty")]:
        path.write_text(f"contract_id=1\n\n{bad}\n")
        assert re.search(f"users.txt:3: .*{says}", cli(*erase, path, cwd=sample, code=1).stderr)
    assert "--yes" in cli(*erase, "-", cwd=sample, code=2).stderr
    lines = '\ufeffcontract_id = 1 \r\n\r\n{"contract_id": "2="}\r\n'
    erased = cli_json(*erase, "-", "--yes", cwd=sample, stdin=lines)
    assert (erased["counts"]["entries"], erased["warnings"]) == (2, [])
    [left] = cli_json("store", "list", "--instance", "prod", cwd=sample)["entries"]
    assert left["text"] == "Of 3"


def test_text_is_not_expanded_as_windows_arguments(sample):
    program = (
        "import os, types, typer.core, spacekit.cli;"
        "typer.core.os = types.SimpleNamespace(**vars(os) | {'name': 'nt'});"
        "spacekit.cli.main()"
    )
    text, who = "Costs $PATH", ("--context", "contract_id=1")
    command = [sys.executable, "-c", program, "remember", "support", text, *who]
    subprocess.run(command, cwd=sample, check=True)
    assert cli_json("store", "list", cwd=sample)["entries"][0]["text"] == text
