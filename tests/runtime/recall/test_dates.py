"""A date or a period in a query favours the entries that were stated then."""

from datetime import UTC, datetime

import pytest

from tests.runtime.recall.test_semantic import Letters
from tests.support import notes_space, shown, texts, with_options

THEN = "Chose the blue logo."
DIARY = {
    "2030-11-02": "Decided on a new bank.",
    "2031-03-12": "Ordered 12 chairs.",
    "2031-05-01": "We decided to hire.",
    "2031-05-12": THEN,
    "2031-05-20": "May move the office.",
}


@pytest.fixture
def diary(open_space, clock):
    def opener(files=None, entries=DIARY, **options):
        clock.now = datetime(2031, 5, 20, 12, tzinfo=UTC).timestamp()
        space = open_space(files or notes_space(), **options)
        with space.run("a") as run:
            run.remember_many({"text": text, "stated": day} for day, text in entries.items())
        return space

    return opener


@pytest.mark.parametrize(
    "query", ["2031-05-12", "May 12", "what did we decide last week", "8 days ago", "2031年5月12日"]
)
def test_the_entry_of_that_time_comes_first(diary, query):
    first = diary().run("a").recall(query)[0]
    assert first.text == THEN and first.parts["time"] > 0 == first.parts["keyword"]


def test_the_days_after_count_for_less_and_those_before_for_nothing(diary):
    entries = {f"2031-04-{day:02}": f"Paid invoice {day}0." for day in (9, 10, 12, 25)}
    hits = diary(entries=entries).run("a").recall("invoices paid on 10 April")
    assert texts(hits[:2]) == ["Paid invoice 100.", "Paid invoice 120."]
    assert hits[0].parts["time"] > hits[1].parts["time"] > 0
    assert [hit.parts["time"] for hit in hits[2:]] == [0, 0]


def test_a_relative_period_moves_with_the_clock(diary, clock):
    run = diary().run("a")
    assert texts(run.recall("today")) == ["May move the office."]
    clock.advance(days=1)
    assert run.recall("today") == []
    assert texts(run.recall("yesterday")) == ["May move the office."]


def test_a_passing_today_does_not_outrank_the_answer(diary):
    files = notes_space() | {"memory/notes.memory.md": "The shop is open until six."}
    assert diary(files).run("a").recall("Is the shop open today?")[0].source == "seed"


def test_an_entry_of_today_does_not_push_out_a_weak_match(diary):
    allergy = (
        "Has a severe allergy to peanuts and carries an adrenaline pen in her bag at all times"
    )
    entries = {f"2031-01-{day:02}": f"Visit {day}." for day in range(2, 31)}
    entries |= {"2031-01-01": allergy, "2031-05-20": "Likes jazz."}
    first, second = diary(entries=entries).run("a").recall("Can I eat peanuts today?")
    assert first.text == allergy and second.score < 0.1


def test_a_very_old_entry_hides_no_date(diary):
    entries = {"1970-01-02": "Born.", "2031-04-01": "Joked.", "2031-05-12": THEN}
    assert {*texts(diary(entries=entries).run("a").recall("April 1 or May 12"))} == {"Joked.", THEN}


def test_since_and_until_still_filter(diary):
    assert THEN not in texts(diary().run("a").recall("May 12", since="2031-05-13"))


@pytest.mark.parametrize("mode", ["semantic", "hybrid"])
def test_each_mode_goes_by_time(diary, mode):
    entries = {"2031-05-12": "abc 1", "2031-05-01": "abc 2", "2031-05-20": "abc 3"}
    hits = diary(entries=entries, embedder=Letters()).run("a").recall("abx 12.05.2031", mode=mode)
    assert hits[0].text == "abc 1" and hits[1].score < hits[0].score < 1


def test_a_prompt_goes_by_the_dates_in_its_inputs(diary):
    space = diary(notes_space(agent=with_options("load: relevant, limit: 1")))
    assert shown(space.preview("a", inputs={"question": "What happened last week?"})) == [THEN]


@pytest.mark.parametrize("query", ["September 2", "2 Sept 2025", "in September", "09/02/2025"])
def test_a_date_in_an_entrys_text_is_found(open_space, query):
    with open_space(notes_space()).run("a") as run:
        run.remember_many(
            ["Dentist appointment on 2025-09-02.", "Vet on 2025-10-07.", "Likes tea."]
        )
        assert texts(run.recall(query))[:1] == ["Dentist appointment on 2025-09-02."]


def test_a_date_in_a_text_is_read_from_the_day_it_was_stated(open_space):
    facts = {"Flew home three weeks ago.": "2029-06-22", "Exam on January 5.": "2028-12-20"}
    with open_space(notes_space()).run("a") as run:
        run.remember_many({"text": text, "stated": day} for text, day in facts.items())
        assert texts(run.recall("1 June 2029")) == ["Flew home three weeks ago."]
        assert texts(run.recall("2029-01-05")) == ["Exam on January 5."]


@pytest.mark.parametrize("in_text", [False, True], ids=["stated", "in the text"])
@pytest.mark.parametrize(
    ("query", "months"),
    [
        ("bill before March 2026", {1, 2}),
        ("bill after 5 January", {2, 3, 4}),
        ("bill after January and before April 2026", {2, 3}),
    ],
)
def test_before_and_after_favour_those_times(open_space, clock, in_text, query, months):
    clock.now = datetime(2026, 6, 1, tzinfo=UTC).timestamp()
    bills = {month: datetime(2026, month, 5, tzinfo=UTC) for month in (3, 1, 4, 2)}
    with open_space(notes_space()).run("a") as run:
        for month, day in bills.items():
            text = f"Bill of {day:%d %B %Y}." if in_text else f"Bill {'abcd'[month - 1] * 3}."
            run.remember(text, stated=None if in_text else day, metadata={"month": month})
        assert {hit.metadata["month"] for hit in run.recall(query)[: len(months)]} == months
