"""Pruning the copies that remembering a fact again leaves in history."""

from datetime import timedelta

import pytest

from tests.support import (
    EIGHT,
    SEVEN,
    index_is_true,
    notes_space,
    prompt_of,
    remember,
    shown,
    texts,
)

WEEK = timedelta(days=7)


def prune(space, **options):
    planned = space.store.prune(dry_run=True, **options)
    assert space.store.prune(**options) == planned and index_is_true(space)
    return planned["history"]


@pytest.fixture(params=["scope: user", "scope: []"])
def space(request, open_space):
    return open_space(notes_space(request.param))


def test_copies_go_with_their_runs_and_other_history_stays(space, clock):
    id = remember(space, "Tea.", "drink", context=SEVEN).entry.id
    with space.run("a", SEVEN) as run:
        run.remember_many([{"text": "Coffee.", "key": "drink"}] * 1200)
    clock.advance(days=8)
    assert prune(space) == prune(space, older_than=2 * WEEK) == 0
    assert prune(space, older_than=WEEK) == 1199
    assert [(past.entry.text, past.how) for past in space.store.history(id)] == [
        ("Tea.", "replaced")
    ]
    assert shown(prompt_of(space, context=SEVEN)) == ["Coffee."]


def test_a_copy_stays_while_a_replay_an_undo_or_a_session_needs_it(space, clock):
    def again():
        clock.advance(seconds=1)
        return remember(space, "Tea.", context=SEVEN).entry

    again()
    again()
    slow = space.run("a", SEVEN)
    again()
    again()
    clock.advance(days=8)
    slow.close()
    first_prompt = prompt_of(space, context=SEVEN, session="long")
    last = again()
    assert prune(space, older_than=WEEK) == 2
    assert space.traces.replay(slow.id).prompt == slow.prompt
    assert prompt_of(space, context=SEVEN, session="long") == first_prompt
    assert space.store.undo(last.run).restored == [last.id]


def test_a_fact_that_each_session_repeats_keeps_one_copy(space, clock):
    for number in range(10):
        remember(space, "Tea.", context=SEVEN, session=f"chat {number}")
    clock.advance(days=8)
    assert prune(space, older_than=WEEK) == 8
    space.store.erase(context={"session": "chat 9"})
    assert texts(space.store.entries()) == ["Tea."]


def test_erasing_whoever_repeated_a_fact_still_leaves_the_first_writers(open_space, clock):
    space = open_space(notes_space("scope: []"))
    for user in (EIGHT, EIGHT, SEVEN, SEVEN):
        remember(space, "Tea.", context=user)
    clock.advance(days=8)
    assert prune(space, older_than=WEEK) == 2
    space.store.erase(context=SEVEN)
    assert texts(space.store.entries(context=EIGHT)) == ["Tea."]
