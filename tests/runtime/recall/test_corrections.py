"""An entry comes with the later ones that are closest to it. Here closeness goes by words."""

import pytest

from tests.support import notes_space, shown, texts, with_options

PLANS = ["Plan is Basic, billed in Riga.", "Plan is Plus, billed in Riga."]
OTHERS = [f"Ticket {number} was closed." for number in range(30)]


def holding(open_space, facts, options=""):
    space = open_space(notes_space(agent=with_options(f"mode: keyword, {options}")))
    space.run("a", prompt=False).remember_many(facts)
    return space


def test_only_a_later_entry_is_a_correction(open_space):
    run = holding(open_space, [*PLANS, *OTHERS]).run("a", prompt=False)
    assert texts(run.recall("basic")) == PLANS
    assert texts(run.recall("plus")) == PLANS[1:]
    assert texts(run.recall("basic", 1)) == PLANS[:1]


def test_one_of_many_alike_notes_corrects_no_other(open_space):
    run = holding(open_space, OTHERS).run("a", prompt=False)
    assert texts(run.recall("7")) == ["Ticket 7 was closed."]


def test_a_correction_brings_its_own(open_space):
    chain = ["Alpha beta.", "Beta gamma.", "Gamma delta."]
    assert texts(holding(open_space, [*chain, *OTHERS]).run("a").recall("alpha")) == chain


@pytest.mark.parametrize("limit", [2, 3, 4])
def test_pages_have_each_hit_once_and_none_before_its_correction(open_space, limit):
    pairs = [
        (f"Zed lent {word} {word}let.", f"Lost {word} {word}let.") for word in ("cup", "pen", "map")
    ]
    facts = [*(old for old, _ in pairs), *(new for _, new in pairs), *OTHERS]
    run, seen = holding(open_space, facts).run("a", prompt=False), []
    while page := texts(run.recall("zed", limit, offset=len(seen))):
        seen += page
        assert all(new in seen for old, new in pairs if old in seen)
    assert sorted(seen) == sorted(facts[:6])


@pytest.mark.parametrize("load", ["auto", "relevant"])
@pytest.mark.parametrize("budget", range(90, 600, 50))
def test_corrections_count_toward_the_budget(open_space, load, budget):
    space = holding(open_space, [*PLANS, *OTHERS], f"load: {load}, budget: {budget}")
    entries = shown(space.preview("a", inputs={"question": "basic"}))
    assert sum(len(text) + 60 for text in entries) <= budget
    assert PLANS[1] in entries or PLANS[0] not in entries
    assert PLANS[0] in entries or budget < 180


@pytest.mark.parametrize("options", [{"max_characters": 1400}, {"session": "s"}], ids=str)
def test_within_the_budget_a_pin_comes_with_its_correction_too(open_space, options):
    space = holding(open_space, ["Likes tea."])
    space.run("a", session="s").close()
    pin = {"text": "Is vegetarian.", "pin": True}
    space.run("a").remember_many([pin, "Is no longer vegetarian.", *OTHERS])
    with space.run("a", **options) as run:
        assert {"Is vegetarian.", "Is no longer vegetarian."} <= set(shown(run.prompt))
        assert OTHERS[0] not in run.prompt and space.traces.replay(run.id).prompt == run.prompt


def test_a_query_about_a_period_gets_no_correction_from_after_it(open_space):
    days = ["2026-01-02", "2026-03-10"]
    space = holding(
        open_space, [{"text": t, "stated": d} for t, d in zip(PLANS, days, strict=True)]
    )
    assert texts(space.run("a").recall("basic in January 2026")) == PLANS[:1]
