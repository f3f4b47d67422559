"""The run and inspect commands, each in a process of its own."""

import json
import signal
import subprocess
import sys

import pytest

import spacekit
from tests.support import (
    BIN,
    GITHUB_TOKEN,
    cli,
    cli_json,
    json_lines,
    notes_space,
    shown,
    types,
    write_files,
)

CONTRACT = ("--context", "contract_id=88")


@pytest.fixture(autouse=True)
def in_sample(sample, monkeypatch):
    monkeypatch.chdir(sample / "memory")


@pytest.mark.slow
def test_remember_then_prompt_then_trace():
    written = cli_json("remember", "support", "Prefers email.", "--key", "contact", *CONTRACT)
    assert (written["outcome"], written["entry"]["key"]) == ("added", "contact")
    read = cli_json("prompt", "support", *CONTRACT)
    assert shown(read["prompt"]) == ["Prefers email."]
    assert json_lines(cli("trace", "--json").stdout) == read["events"]
    assert cli("prompt", "support", *CONTRACT).stdout == read["prompt"]
    events = json_lines(cli("trace", written["run"], "--json").stdout)
    assert types(events) == ["run.started", "memory.remembered", "run.finished"]
    assert written["run"] in cli("trace", "--list").stdout
    other = cli("prompt", "support", *CONTRACT, env={"SPACEKIT_INSTANCE": "prod-eu"})
    assert shown(other.stdout) == []


@pytest.mark.slow
def test_text_from_standard_input_and_files(tmp_path):
    result = cli_json("remember", "support", *CONTRACT, stdin="\ufeffCafé\r\nMüller\r\n")
    assert result["entry"]["text"] == "Café\nMüller"
    assert "UTF-8" in cli("remember", "support", *CONTRACT, stdin=b"\xff", code=1).stderr
    path = tmp_path / "facts.jsonl"
    path.write_text('{"text": "One.", "key": "k"}\n\n"Two."\n{"text": \n')
    assert "facts.jsonl:4" in cli("remember", "support", "--from", path, *CONTRACT, code=1).stderr
    path.write_text('"One."\n\n""\n')
    assert "facts.jsonl:3" in cli("remember", "support", "--from", path, *CONTRACT, code=1).stderr
    path.write_text('{"text": "One.", "key": "k"}\n\n"Two."\n')
    results = cli_json("remember", "support", "--from", path, *CONTRACT)["results"]
    assert [result["outcome"] for result in results] == ["added", "added"]


def test_users_text_stays_text_in_the_terminal():
    cli("remember", "support", "[red]Hot[/red] \x1b[2J", "--key", "\x1b]0;k", *CONTRACT)
    for command in (["trace"], ["show", "customer-notes"], ["prompt", "support", *CONTRACT]):
        printed = cli(*command).stdout
        assert "[red]Hot[/red] \\x1b[2J" in printed and "\x1b" not in printed


def test_show_and_list():
    run = cli_json("remember", "support", "Prefers email.", *CONTRACT)["run"]
    printed = cli("show", "customer-notes").stdout
    assert printed.index("family name") < printed.index(run) < printed.index("Prefers email.")
    assert cli_json("show", "customer-notes", "--context", "contract_id=9")["entries"] == []
    [notes, _] = cli_json("list")["memories"]
    assert (notes["readers"], notes["writers"]) == (["reviewer", "support"], ["support"])


@pytest.mark.parametrize(
    ("arguments", "code", "says"),
    [
        (["prompt", "support"], 1, "--context contract_id=VALUE"),
        (["prompt", "suport"], 1, "Did you mean 'support'?"),
        (["prompt", "support", "--context", "88"], 2, "KEY=VALUE"),
        (["prompt", "support", "--space", "nowhere"], 1, "not a Space"),
        (["remember", "reviewer", "Fact.", *CONTRACT], 1, "no write set"),
        (["remember", "support", GITHUB_TOKEN, *CONTRACT], 1, "credential"),
        (["remember", "support", "--from", "none.jsonl", *CONTRACT], 1, "none.jsonl"),
        (["show", "customer-notes", "--context", "contract_id="], 1, "empty"),
        (["trace", "nothing"], 1, "no run with that id"),
        (["trce"], 2, "trace"),
        (["store", "prune", "--older-than", "6M", "--yes"], 2, "months"),
        (["store", "list", "--unclaimed", "--text", "tea"], 2, "--unclaimed"),
        (["trace", "--since", "30m"], 0, "No runs match."),
        (["trace", "--since", "2 Weeks"], 0, "No runs match."),
        (["remember", "support", "--from", "-", *CONTRACT], 0, "holds no facts"),
    ],
)
def test_failures_go_to_stderr_with_advice(arguments, code, says):
    done = cli(*arguments, code=code)
    assert done.stdout == "" and says in done.stderr
    assert GITHUB_TOKEN not in done.stderr


@pytest.mark.parametrize("pair", ["contract_id=88\r", "contract_id = 88", "contract_id= 88"])
def test_stray_white_space_in_a_context_is_pointed_out(pair):
    assert cli("remember", "support", "Prefers email.", *CONTRACT).stderr == ""
    done = cli("store", "erase", "--context", pair, "--yes")
    assert "nothing" in done.stdout and "white space" in done.stderr


def test_unclaimed_entries_cannot_be_told_without_the_space(sample, tmp_path):
    cli("remember", "support", "Prefers email.", *CONTRACT)
    store = ("--store", sample / ".spacekit/store.db")
    assert "--space" in cli("store", "list", "--unclaimed", *store, cwd=tmp_path, code=1).stderr


def test_a_timeline_gives_the_date_and_the_notebook(sample, clock):
    with spacekit.Space.open(sample, clock=clock) as space:
        notebook = space.notebooks.create("support", {"contract_id": 88})
        with space.run("support", {"contract_id": 88}, notebook=notebook.id) as run:
            clock.advance(days=1)
    for command in ("trace", "replay"):
        printed = cli(command, run.id).stdout
        parts = ("2030-03-17\n", f"notebook {notebook.id}", "2030-03-18\n", "run.finished")
        assert sorted(parts, key=printed.index) == list(parts)


def test_follow_prints_other_processes_events():
    cli("remember", "support", "First.", *CONTRACT)
    command = [BIN / "spacekit", "trace", "--follow", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as follower:
        try:
            events = [json.loads(follower.stdout.readline()) for _ in range(3)]
            cli("remember", "support", "Second.", *CONTRACT)
            events += [json.loads(follower.stdout.readline()) for _ in range(3)]
        finally:
            follower.send_signal(signal.SIGINT)
    assert [event["text"] for event in events if "text" in event] == ["First.", "Second."]
    assert follower.returncode == 0


def test_version():
    assert cli("--version").stdout == f"spacekit {spacekit.__version__}\n"


def test_importing_is_quiet_and_light(tmp_path):
    program = (
        "import sys; seen = []\n"
        "sys.addaudithook(lambda name, _: seen.append(name))\n"
        "import spacekit\n"
        "print(*sys.modules, *seen)"
    )
    (tmp_path / "empty").mkdir()
    names = subprocess.check_output(
        [sys.executable, "-c", program], cwd=tmp_path / "empty", text=True
    )
    heavy = {"typer", "rich", "git", "watchdog", "markdown_it", "asyncio"}
    assert not (heavy | {"socket.connect", "subprocess.Popen"}) & set(names.split())
    assert list((tmp_path / "empty").iterdir()) == []


@pytest.mark.slow
def test_help_leads_with_what_a_newcomer_needs_and_gives_flags_no_value():
    top = cli("--help").stdout
    assert top.index("spacekit init") < top.index("spacekit chat") < top.index("Author")
    for command in [], ["trace"], ["store"], ["store", "erase"]:
        text = cli(*command, "--help").stdout
        assert "--help" in text and "<bool>" not in text and "[[" not in text


def test_the_trace_says_which_seeds_were_shown(root):
    agent = "---\nmemory: {read: [notes, empty, {name: part, load: relevant}]}\n---\n"
    seeds = {"memory/empty.memory.md": "", "memory/part.memory.md": "Zebras have stripes."}
    write_files(root, notes_space("", agent) | seeds)
    cli("prompt", "a", "--input", "q=zebras", cwd=root)
    trace = cli("trace", cwd=root).stdout
    assert "notes: the seed and 0 entries shown" in trace and "empty: 0 entries shown" in trace
    assert "part: part of the seed and 0 entries shown" in trace
