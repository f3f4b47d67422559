"""Pins, metadata, stated times and an entry's own retention, on every store."""

import re
from datetime import UTC, date, datetime, timedelta

import pytest

from spacekit import RefusedError
from tests.support import (
    EIGHT,
    GITHUB_TOKEN,
    SEVEN,
    everything,
    notes_space,
    prompt_of,
    shown,
    texts,
    with_options,
)


@pytest.mark.parametrize("load", ["full", "auto", "relevant", "on-demand"])
@pytest.mark.parametrize("budget", [0, 300])
def test_a_pinned_entry_is_in_every_prompt_once(open_space, load, budget):
    space = open_space(notes_space("", with_options(f"load: {load}, budget: {budget}")))
    with space.run("a") as run:
        run.remember("Is blind.", pin=True)
        run.remember_many(f"Ticket {n} is pending." for n in range(30))
    with space.run("a", inputs={"question": "Blind? Ticket?"}) as run:
        assert shown(run.prompt).count("Is blind.") == 1 and "pinned] Is blind." in run.prompt
        assert run.events[1]["shown"] + run.events[1]["omitted"] == 31
        assert sum(len(text) + 60 for text in shown(run.prompt)) <= max(budget, 69)
    assert space.traces.replay(run.id).prompt == run.prompt


def test_pins_have_a_limit_for_each_overlay(open_space, clock):
    space = open_space(notes_space("scope: user"))
    with space.run("a", SEVEN) as run:
        first = run.remember("a" * 6879, pin=True, retention_days=1).entry
        run.remember("b" * 1000, "k", pin=True)
        plain = run.remember("c").entry
        for pin in (
            lambda: run.remember("c", pin=True),
            lambda: run.remember("b" * 1001, "k"),
            lambda: space.store.edit(plain.id, pin=True),
        ):
            with pytest.raises(RefusedError, match=r"8,0(01|61) characters.*unpin others"):
                pin()
        assert run.remember("d" * 1000, "k").entry.pinned
    assert space.run("a", EIGHT).remember("e" * 7940, pin=True).entry.pinned
    unpinned = space.store.edit(first.id, pin=False)
    space.store.edit(plain.id, pin=True)
    assert "no room for its pin" in space.store.undo(unpinned.run).left[first.id]
    space.store.edit(plain.id, pin=False)
    assert space.store.undo(unpinned.run).restored == [first.id]
    clock.advance(days=2)
    assert space.store.edit(plain.id, pin=True).pinned


@pytest.mark.parametrize("filler", ["0", '"'])
def test_short_pins_with_long_keys_count_as_much_as_they_take(open_space, filler):
    space = open_space(notes_space())
    with space.run("a") as run, pytest.raises(RefusedError, match="limit of 8,000"):
        for number in range(2000):
            run.remember("x", str(number).rjust(256, filler), pin=True)
    assert 7_000 < len(prompt_of(space)) < 10_000


def test_a_replacement_keeps_the_pin_and_metadata_unless_it_gives_its_own(open_space):
    with open_space(notes_space()).run("a") as run:
        run.remember("Tea.", "drink", pin=True, metadata={"n": 1})
        for given, outcome, pinned, metadata in [
            ({}, "duplicate", True, {"n": 1}),
            ({"text": "Milk."}, "replaced", True, {"n": 1}),
            ({"text": "Milk.", "metadata": {"m": "é"}}, "replaced", True, {"m": "é"}),
            ({"text": "Milk.", "pin": False, "metadata": {}}, "replaced", False, {}),
        ]:
            [result] = run.remember_many([{"text": "Tea.", "key": "drink"} | given])
            entry = run.get("drink")
            assert (result.outcome, entry.pinned, entry.metadata) == (outcome, pinned, metadata)
            assert entry == result.entry


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"pin": "yes"}, "true or false"),
        *(
            ({"metadata": bad}, "flat JSON")
            for bad in ("{}", [], {"a": [1]}, {"a": {}}, {1: 2}, {"a": float("nan")}, {"a": b""})
        ),
        ({"metadata": {"a": "é" * 2045}}, "4 KB"),
        ({"metadata": {"a": GITHUB_TOKEN}}, "credential"),
        ({"metadata": {"\0": 1}}, "NUL"),
        ({"stated": "2999-01-01"}, "future"),
        ({"stated": "1969-12-31"}, "1970"),
        *(({"stated": bad}, "not a date") for bad in ("yesterday", "", 5, "2020-13-01")),
        *(({"retention_days": bad}, "whole number") for bad in (0, -1, 1.5, True, "3d", 10**9)),
        ({"replaces": ["x"] * 1001}, "1,000"),
    ],
)
def test_a_bad_field_is_refused_with_its_cause(open_space, fields, cause):
    space = open_space(notes_space())
    with pytest.raises(RefusedError, match=cause), space.run("a") as run:
        run.remember("Tea.", **fields)
    assert space.store.entries() == [] and GITHUB_TOKEN not in everything(space)


def test_the_stated_time_sets_the_date_and_the_order(open_space):
    space = open_space(notes_space())
    with space.run("a") as run:
        now = run.remember("Home: Lisbon.").entry
        assert now.stated == now.time and len(run.recall("home")) == 1
        berlin = run.remember("Home: Berlin.", stated="2020-05-01T23:30-02:00").entry
        same_day = [f"Home: {n}." for n in range(9)]
        run.remember_many({"text": text, "stated": date(2019, 1, 1)} for text in same_day)
        in_order = [*same_day, "Home: Berlin.", "Home: Lisbon."]
        assert texts(run.recall(limit=99))[1:] == in_order
        assert texts(run.recall("home", limit=99)) == in_order[::-1]
    assert (berlin.stated, berlin.time) == (datetime(2020, 5, 2, 1, 30, tzinfo=UTC), now.time)
    assert shown(prompt := prompt_of(space)) == in_order == texts(space.store.entries())[::-1]
    assert f"2020-05-02\n{berlin.id[:7]} Home: Berlin.\n" in prompt


def test_replacing_a_later_fact_by_an_earlier_is_pointed_out(open_space):
    with open_space(notes_space()).run("a") as run:
        lisbon = run.remember("Lisbon.", "city").entry
        [warning] = run.remember("Berlin.", replaces=lisbon.id, stated="2020-01-01").warnings
    assert "stated before" in warning


def test_an_entry_can_shorten_retention_but_not_lengthen_it(open_space, clock):
    space = open_space(notes_space("retention_days: 10"))
    with space.run("a") as run:
        short = run.remember("Short.", retention_days=2, stated="2001-01-01")
        long = run.remember("Long.", retention_days=99, pin=True)
    assert short.entry.expires - short.entry.time == timedelta(2) and not short.warnings
    assert long.entry.expires - long.entry.time == timedelta(10) and "10 days" in long.warnings[0]
    clock.advance(days=3)
    assert shown(prompt_of(space)) == ["Long."]


@pytest.mark.parametrize(
    ("filters", "found"),
    [
        ({"where": {"kind": "food"}}, "ab"),
        ({"where": {"kind": "foo"}}, ""),
        ({"where": {"kind": "food", "n": 1.0}}, "a"),
        ({"where": {"n": [1, 12]}}, "ab"),
        ({"where": {"n": True}}, "c"),
        ({"where": {"n": "1"}}, ""),
        ({"where": {"é%": None}}, "c"),
        ({"since": "2021-03-04"}, "bcd"),
        ({"until": "2021-03-04"}, "ab"),
        ({"until": datetime(2021, 3, 4, 11, tzinfo=UTC)}, "a"),
        ({"since": date(2021, 3, 4), "until": "2021-03-05", "where": {"kind": "food"}}, "b"),
    ],
)
def test_recall_and_listing_filter_alike(open_space, filters, found):
    space = open_space(notes_space())
    with space.run("a") as run:
        run.remember("Seed a", metadata={"kind": "food", "n": 1}, stated="2020-01-01")
        run.remember("Seed b", metadata={"kind": "food", "n": 12}, stated="2021-03-04T12:00")
        tricky = {"n": True, "é%": None, "x": ',"kind":"food",'}
        run.remember("Seed c", metadata=tricky, stated="2021-03-05")
        run.remember("Seed d")
        results = run.recall("seed", **filters), run.recall(**filters)
    for result in (*results, space.store.entries(**filters)):
        assert "".join(sorted(text[-1] for text in texts(result))) == found


def test_a_filter_applies_before_the_limit_and_the_model_sees_no_metadata(open_space):
    with open_space(notes_space()).run("a") as run:
        run.remember("Has tea and much else at noon.", metadata={"mark": "zqu"})
        run.remember_many(f"Tea {n}." for n in range(20))
        [hit] = run.recall("tea", 1, where={"mark": "zqu"})
        assert hit.metadata == {"mark": "zqu"} and hit.stated == hit.time
        assert "zqu" not in run.call("recall", {"query": "noon"})
        assert run.call("remember", {"text": "Tea.", "metadata": {"mark": "x"}}).refused
        for bad in ({"where": "x"}, {"where": {"a": {}}}, {"since": "2021-01-02", "until": "2020"}):
            with pytest.raises(RefusedError):
                run.recall("tea", **bad)


def test_words_match_in_any_order(open_space):
    space = open_space(notes_space())
    space.run("a").remember_many(["Prefers É-mail at noon.", "Prefers a call."])
    assert texts(space.store.entries(words="noon, é-mail PREFERS")) == ["Prefers É-mail at noon."]
    assert space.store.entries(text="noon prefers") == []


def test_get_finds_only_the_agents_own_live_entry(open_space, clock):
    files = notes_space("scope: user\nshared: true")
    files["agents/b.agent.md"] = files["agents/a.agent.md"]
    files["agents/blind.agent.md"] = "---\nmemory: {write: notes}\n---\n"
    space = open_space(files)
    with space.run("a", SEVEN) as run:
        assert run.get("drink") is None
        entry = run.remember("Tea.", "drink", retention_days=1).entry
        assert run.get(" drink ") == entry
        assert [hit["id"] for hit in run.events[-1]["hits"]] == [entry.id]
    assert space.run("b", SEVEN).get("drink") is space.run("a", EIGHT).get("drink") is None
    with pytest.raises(RefusedError, match="read set"):
        space.run("blind", SEVEN).get("drink")
    clock.advance(days=2)
    assert space.run("a", SEVEN).get("drink") is None


def test_an_edit_keeps_its_date_and_place(open_space, clock):
    space = open_space(notes_space("retention_days: 10"))
    with space.run("a") as run:
        typo = run.remember("Lives in Berln.", metadata={"n": 1}).entry
        run.remember("Lives in Lisbon.")
        assert len(run.recall("lives")) == 2
    clock.advance(days=3)
    mended = space.store.edit(typo.id, "Lives in Berlin.")
    assert (mended.stated, mended.metadata) == (typo.stated, typo.metadata)
    assert mended.time - typo.time == mended.expires - typo.expires == timedelta(3)
    with space.run("a") as run:
        in_order = ["Lives in Berlin.", "Lives in Lisbon."]
        assert shown(run.prompt) == texts(run.recall())[1:] == in_order
        assert re.findall(r"(?m)^[-\d]{10}$", run.prompt) == [str(typo.stated.date())]
    before = everything(space)
    assert space.store.edit(typo.id, " Lives in Berlin.\n", pin=False) == mended
    assert everything(space) == before


@pytest.mark.parametrize("days", [30, 30.0, "30", " 30.0 "])
def test_retention_is_read_as_other_programs_write_it(open_space, days):
    space = open_space(notes_space())
    with space.run("a") as run:
        assert run.remember("Is away.", retention_days=days).entry.retention_days == 30
    notebook = space.notebooks.create("a", retention_days=days)
    assert (notebook.expires - notebook.created).days == 30
