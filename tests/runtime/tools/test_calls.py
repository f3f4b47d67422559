"""A model's calls of `remember` and `forget`, on every store."""

import json

import pytest

from tests.support import (
    EIGHT,
    FORGETTER,
    SEVEN,
    WRITER,
    notes_space,
    remember,
    shown,
    texts,
    types,
)


@pytest.mark.parametrize(
    "arguments",
    [None, {}, [], "{", {"text": None}, {"text": ["a"]}, {"text": "a", "memory": "b"}, {1: 2}],
)
def test_bad_calls_get_advice(open_space, arguments):
    with open_space(notes_space()).run("a") as run:
        reply = run.call("remember", arguments)
    assert reply.refused and "remember(text, key?, replaces?, pin?, retention_days?)" in reply
    assert "memory.refused" in types(run.events)


def test_empty_optional_arguments_are_absent(open_space):
    with open_space(notes_space()).run("a") as run:
        assert "Remembered" in run.call("remember", {"text": "A.", "key": "", "replaces": None})
        assert "duplicate" in run.call("remember", '{"text": "A."}')


def test_the_forget_tool_stays_in_its_own_overlay(open_space):
    files = notes_space("scope: user\nshared: true", FORGETTER) | {"agents/b.agent.md": WRITER}
    space = open_space(files)
    others = [
        remember(space, "Of b.", agent="b", context=SEVEN),
        remember(space, "Of 8.", context=EIGHT),
    ]
    with space.run("a", SEVEN) as run:
        plain = run.remember_many(["Plain.", {"text": "Keyed.", "key": "k"}])[0].entry
        for arguments in [{}, {"key": "none"}, *({"id": one.entry.id} for one in others)]:
            assert run.call("forget", arguments).refused
        assert "Forgot" in run.call("forget", {"id": plain.id, "key": ""})
        assert "Forgot" in run.call("forget", {"key": "k"})
    assert sorted(texts(space.store.entries())) == ["Of 8.", "Of b."]
    assert space.run("b", SEVEN).call("forget", {"id": others[0].entry.id}).refused


@pytest.mark.parametrize("nothing", ["null", "None", " NULL ", "undefined"])
def test_a_word_for_nothing_is_an_absent_argument(open_space, nothing):
    space = open_space(notes_space())
    with space.run("a") as run:
        for text in ("Allergic to nuts.", "Drives a van."):
            blanks = dict.fromkeys(["key", "replaces", "pin", "retention_days"], nothing)
            assert "Remembered" in run.call("remember", {"text": text, **blanks})
        assert "nuts" in run.call("recall", {"query": "nuts", "memory": nothing, "since": nothing})
        assert run.remember("From Python.", key="null").entry.key == "null"
    assert len(space.store.entries()) == 3


@pytest.mark.parametrize("name", ["wait_for_previous", "toolCallId", "tool_use_id", "explanation"])
def test_an_argument_that_a_client_adds_is_ignored_and_named(open_space, name):
    with open_space(notes_space()).run("a") as run:
        for tool, arguments in ("remember", {"text": "Tea."}), ("recall", {"query": "tea"}):
            reply = run.call(tool, arguments | {name: True})
            assert not reply.refused and reply.endswith(f"no such argument: {name}.")


@pytest.mark.parametrize(
    "name",
    [
        *("memory", "scope", "context", "user_id", "userId", "tenant", "id", "entry_id", "agent"),
        *("desk", "Desk", "keys", "replace", "replacesId", "pinned", "Text", "retention"),
        *("k", "stated"),
    ],
)
def test_an_argument_that_picks_a_target_or_nearly_is_a_real_one_is_refused(open_space, name):
    space = open_space(notes_space("scope: desk"))
    assert space.run("a", {"desk": 1}).call("remember", {"text": "Tea.", name: "x"}).refused
    assert space.store.entries() == []


def test_arguments_are_read_as_they_are_meant(open_space):
    agent = "---\nmemory: {read: notes, write: notes, tools: [remember, recall, files]}\n---\n"
    space = open_space(notes_space("", agent))
    with space.run("a") as run:
        ids = [run.remember(text, stated="2020-02-03").entry.id for text in ("A", "B", "No 48213")]
        assert "No 48213" in run.call("recall", {"query": 48213})
        assert "48213" in run.call("recall", {"since": "2020-02-03", "until": "2020-02-03"})
        assert "those dates" in run.call("recall", {"query": 48213, "since": "2020-02-04"})
        for memory in ("./memory/notes.memory.md", "memory\\notes.memory.md", "./notes"):
            assert "Seed." in run.call("recall", {"memory": memory})
        view = {"command": "view", "path": "/memories/seeds/notes.md", "view_range": "[1, 2]"}
        assert "Seed." in run.call("files", view)
        assert "Merged" in run.call("remember", {"text": "AB", "replaces": ids[:2], "pin": "True"})
        again = {"text": "C", "replaces": json.dumps(ids[::2]), "retention_days": "3"}
        assert "is pinned" in run.call("remember", again)
        [entry] = space.store.entries()
        assert (entry.expires - entry.time).days == 3
        strict = {"text": "C", "replaces": ["null"], "pin": False, "retention_days": 0}
        assert "is pinned" in run.call("remember", strict)
        assert "not pinned" in run.call("remember", strict | {"replaces": entry.id})
        assert "UTC" in run.prompt and "`pin`" in run.prompt


def test_a_long_reply_is_cut_and_says_how_to_read_on(open_space):
    with open_space(notes_space()).run("a") as run:
        written = [f"Tea {n} " + "x" * 15_000 for n in range(5)]
        run.remember_many(written)
        replies = [run.call("recall", {"query": "tea", "offset": n}) for n in range(5)]
    assert sorted(text for reply in replies for text in shown(reply)) == written
    assert "4 more results: call again with offset=1" in replies[0]
