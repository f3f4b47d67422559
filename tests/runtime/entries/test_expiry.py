"""An entry's own retention, through repeats, corrections, edits and approvals, on every store."""

import re
from datetime import timedelta

import pytest

from spacekit import Space
from tests.support import FORGETTER, notes_space, prompt_of, remember, shown, write_files


@pytest.fixture
def space(open_space):
    return open_space(notes_space())


def write(space, text, review=False, **fields):
    with space.run("a", review=review) as run:
        entry = run.remember(text, **fields).entry
    return space.review.approve(entry.id).entry if entry.held else entry


def days_left(entry):
    return entry.expires and (entry.expires - entry.time) / timedelta(1)


def test_a_repeat_keeps_the_retention_counted_afresh_unless_it_gives_its_own(space, clock):
    first = write(space, "Is away.", retention_days=7)
    clock.advance(days=5)
    assert write(space, "Is away.").expires == first.expires + timedelta(5)
    assert days_left(write(space, "Is away.", retention_days=2)) == 2
    assert days_left(write(space, "Is away.", pin=True)) == 2


@pytest.mark.parametrize("review", [False, True])
@pytest.mark.parametrize(
    ("parts", "given", "expected"),
    [
        ([7], None, 7),
        ([7, 7], None, 7),
        ([2, 9], None, 9),
        ([2, None], None, None),
        ([7], 30, 30),
        ([7], 36_500, None),
    ],
)
def test_a_correction_or_merge_takes_the_longest(space, clock, review, parts, given, expected):
    ids = [write(space, f"{n}", retention_days=days).id for n, days in enumerate(parts)]
    clock.advance(days=1)
    entry = write(space, "New.", review, replaces=ids, retention_days=given)
    assert (days_left(entry), entry.retention_days) == (expected, expected)


@pytest.mark.parametrize("review", [False, True])
def test_another_text_under_the_key_is_a_new_fact(space, review):
    write(space, "Is away.", key="status", retention_days=7)
    assert write(space, "Is back.", review, key="status").expires is None


def test_a_correction_into_a_lasting_entry_does_not_make_it_expire(space):
    write(space, "Likes tea.")
    brief = write(space, "Likes tae.", retention_days=1)
    assert write(space, "Likes tea.", replaces=brief.id).expires is None


def test_a_reviewer_sees_an_inherited_retention(space):
    away = write(space, "Is away.", retention_days=7)
    with space.run("a", review=True) as run:
        run.remember("Is abroad.", replaces=away.id)
    assert space.review.pending()[0].retention_days == 7


def test_a_model_is_told_of_an_inherited_expiry_and_can_lift_it_as_told(space):
    with space.run("a") as run:
        assert "expires" not in run.call("remember", {"text": "Is away.", "retention_days": 7})
        reply = run.call("remember", {"text": "Is away.", "retention_days": 0})
        assert str(space.store.entries()[0].expires.date()) in reply
        id, days = re.search(r'`replaces` "(\w+)" and `retention_days` (\d+)', reply).groups()
        run.call("remember", {"text": "Is away.", "replaces": id, "retention_days": days})
    assert space.store.entries()[0].expires is None


def test_the_prompt_shows_when_an_entry_with_its_own_retention_ends(open_space, clock):
    space = open_space(notes_space("retention_days: 90"))
    away = write(space, "Is away.", retention_days=7)
    write(space, "Likes tea.")
    with space.run("a", session="s") as run:
        assert re.findall('expires="(.*?)"] (.*)', run.prompt) == [
            (str(away.expires.date()), "Is away.")
        ]
    clock.advance(days=5)
    renewed = write(space, "Is away.")
    assert f'expires="{renewed.expires.date()}"' in prompt_of(space, session="s")
    assert space.traces.replay(run.id).prompt == run.prompt


@pytest.mark.parametrize(
    ("before", "own", "after", "expected"),
    [(365, None, 3, 3), (3, None, 365, 365), (365, 7, 30, 7), (365, 7, 3, 3), (3, None, "", None)],
)
def test_an_edit_goes_by_the_memory_as_it_is_now(open_space, clock, before, own, after, expected):
    entry = write(open_space(notes_space(f"retention_days: {before}")), "A.", retention_days=own)
    clock.advance(days=1)
    space = open_space(notes_space(f"retention_days: {after}"))
    assert days_left(space.store.edit(entry.id, "B.")) == expected


def test_an_edit_keeps_the_period_where_the_memory_cannot_be_read(root, store):
    with Space.open(write_files(root, notes_space("retention_days: 30")), store) as space:
        entry = write(space, "A.")
        write_files(root, notes_space("retention_days: 30 days"))
        assert days_left(space.store.edit(entry.id, "B.")) == 30
    with Space.open_store(store) as bare:
        assert days_left(bare.store.edit(entry.id, "C.")) == 30


def test_no_edit_outlasts_a_notebook(space, clock):
    notebook = space.notebooks.create("a", retention_days=5)
    entry = remember(space, "A.", notebook=notebook.id).entry
    clock.advance(days=1)
    assert space.store.edit(entry.id, "B.").expires == notebook.expires
    assert shown(prompt_of(space, notebook=notebook.id)) == ["B."]


def test_an_edit_of_a_file_keeps_its_retention(open_space):
    space = open_space(notes_space("", FORGETTER.replace("forget", "files")))
    write(space, "Trip.", key="/memories/a.md", retention_days=7)
    edit = {
        "command": "str_replace",
        "path": "/memories/a.md",
        "old_str": "Trip",
        "new_str": "Tour",
    }
    with space.run("a") as run:
        assert not run.call("files", edit).refused
    assert [(one.text, days_left(one)) for one in space.store.entries()] == [("Tour.", 7)]
