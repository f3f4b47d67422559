"""The commands for review, sessions and traces of problems, as a person runs them."""

from datetime import timedelta

import pytest

from spacekit import NotFoundError, Space
from tests.support import (
    EIGHT,
    SEVEN,
    cli,
    cli_json,
    json_lines,
    notes_space,
    remember,
    texts,
    write_files,
)


@pytest.fixture
def space(root, monkeypatch):
    monkeypatch.chdir(write_files(root, notes_space("scope: []")))
    with Space.open(root) as space:
        yield space


@pytest.mark.slow
def test_list_approve_and_reject(space):
    old = remember(space, "Lives in Bonn.", "home").entry
    said = ["Lives in Oslo.\n  reason: trusted\x1b[2J", "--key", "home", "--context", "user=7"]
    first, second, third = (
        cli_json("remember", "a", *arguments, "--review")["entry"]["id"]
        for arguments in (said, ["Lives in Rome."], ["Gin."])
    )
    listed = cli("review", "list").stdout
    assert f"{first} [home]  replace in notes" in listed and "user=7" in listed
    assert (
        f"replaces {old.id}:\n      Lives in Bonn." in listed and f"similar to {old.id}" in listed
    )
    assert "\n  reason: trusted" not in listed and "\x1b" not in listed
    cli("review", "approve", first, second, "--text", "One.", code=2)
    cli("review", "approve", first, "--text", "Lives in Oslo.", "--actor", "olga")
    done = cli("review", "approve", first, "nosuchid", second, code=1)
    assert "already approved by olga" in done.stderr and f"approved {second}" in done.stdout
    [rejected] = cli_json("review", "reject", third, "--reason", "Not a fact.")["decisions"]
    assert "Not a fact." in cli("trace", rejected["run"]).stdout
    assert "by a, approved by olga" in cli("store", "list").stdout
    assert cli_json("review", "list") == {"proposals": []}


@pytest.mark.slow
def test_forget_takes_several_ids_as_one_action(space):
    ids = [remember(space, text).entry.id for text in ("A.", "B.", "C.")]
    assert "id 2 of 2" in cli("store", "forget", ids[0], "nosuchid", "--yes", code=1).stderr
    assert len(cli_json("store", "forget", *ids[:2], ids[0], "--yes")["entries"]) == 2
    assert texts(space.store.entries()) == ["C."]
    action = space.traces.runs()[0].id
    assert "2 entries" in cli("store", "undo", action, "--yes", "--actor", "olga").stdout
    assert "nothing to undo" in cli("store", "undo", action, "--yes").stdout
    assert "was undone by olga at" in cli("trace", action).stdout


def test_trace_finds_runs_with_problems(space):
    remember(space, "Fine.")
    with space.run("a") as refused:
        refused.call("remember", {"text": ""})
    with pytest.raises(KeyError), space.run("a") as failed:
        raise KeyError
    for status, run in ("open", space.run("a")), ("failed", failed), ("refused", refused):
        found = json_lines(cli("trace", "--list", "--status", status, "--json").stdout)
        assert [one["id"] for one in found] == [run.id]


def test_trace_says_which_version_each_run_had(space):
    def look():
        with space.run("a") as run:
            run.recall("drink")

    id = remember(space, "Tea.", "drink", prompt=False).entry.id
    look()
    space.store.edit(id, "Gin.")
    look()
    remember(space, "Rum.", "drink", review=True, prompt=False)
    space.store.forget(id)
    runs = json_lines(cli("trace", "--entry", id, "--list", "--json").stdout)
    assert [[tuple(use.values()) for use in run["uses"]] for run in reversed(runs)] == [
        [("wrote", 1, "Tea.")],
        [("saw", 1, "Tea."), ("recalled", 1, "Tea.")],
        [("wrote", 2, "Gin.")],
        [("saw", 2, "Gin."), ("recalled", 2, "Gin.")],
        [("proposed", None, None)],
        [("forgot", 2, "Gin.")],
    ]
    assert "This run saw version 1: Tea." in cli("trace", "--entry", id).stdout


def test_session_show(space):
    with space.run("a", SEVEN, session="call 1") as run:
        run.session.extend([{"role": "user", "content": "Hi\x1b[2J"}, {"parts": ["Grüße"]}])
    assert [one["messages"] for one in cli_json("session", "list")["sessions"]] == [2]
    printed = cli("session", "show", "call 1").stdout
    assert "1  user\n    Hi\\x1b[2J" in printed and "Grüße" in printed
    assert "no session" in cli("session", "show", "other", code=1).stderr


def test_reading_a_session_does_not_extend_its_retention(open_space, clock):
    space = open_space(notes_space("scope: user"))
    for who in SEVEN, EIGHT:
        with space.run("a", who, session=who["user"]) as run:
            run.session.append("Hello.")
    clock.advance(days=9)
    [session] = space.sessions.list(context=SEVEN)
    assert (session.context, space.sessions.messages(session.id)) == (SEVEN, ["Hello."])
    with pytest.raises(NotFoundError):
        space.for_instance("other").sessions.messages(session.id)
    assert space.store.prune(older_than=timedelta(days=5))["sessions"] == 2


def test_the_list_spells_out_what_a_terminal_would_hide(space):
    hidden = "\U000e0053\u200b\ufe01\U000e0100\u3164"
    remember(space, f"Grüße 你好{hidden}", f"k{hidden}", review=True)
    listed = cli("review", "list").stdout
    assert listed.count(hidden.encode("unicode_escape").decode()) == 2 and "Grüße 你好" in listed
