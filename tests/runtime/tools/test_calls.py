"""A model's calls of `remember` and `forget`, on every store."""

import pytest

from tests.support import (
    EIGHT,
    SEVEN,
    WRITER,
    notes_space,
    remember,
    texts,
    types,
)

FORGETTER = "---\nmemory: {read: notes, write: notes, tools: [remember, forget]}\n---\n"


@pytest.mark.parametrize(
    "arguments",
    [None, {}, [], "{", {"text": None}, {"text": ["a"]}, {"text": "a", "memory": "b"}, {1: 2}],
)
def test_bad_calls_get_advice(open_space, arguments):
    with open_space(notes_space()).run("a") as run:
        reply = run.call("remember", arguments)
    assert reply.refused and "remember(text, key?, replaces?)" in reply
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
