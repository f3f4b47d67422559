import random
import time
from datetime import date

import pytest

from spacekit.search.dates import words
from spacekit.search.dates.periods import Period, periods_in

TODAY = date(2031, 5, 20)  # A Tuesday.
YEARS = range(2030, 2032)


def named(text, today=TODAY, years=YEARS):
    """Each period as `first..last`, or as its one day."""
    found = periods_in(text, today, years)
    return " ".join(f"{p.first}" if p.first == p.last else f"{p.first}..{p.last}" for p in found)


@pytest.mark.parametrize(
    "text",
    [
        "2031-05-12",
        "at 2031-05-12T10:30:00Z?",
        "release 2031-05-12",
        "2031/5/12",
        "2031.05.12",
        "12.05.2031",
        "2031年5月12日に何を決めた",
        "在2031年5月12号",
        "２０３１年５月１２日",
        "2031년 5월 12일에",
        "12 May 2031",
        "12 may, 2031.",
        "12-May-2031",
        "MAY 12TH, 2031",
        "May 12,2031",
        "the 12th of May this year",
        "May the 12th 2031",
        "on Monday, 12 May 2031",
        "8 days ago",
        "two days after 10 May 2031",
        "12 May 2031, that is 2031-05-12",
    ],
)
def test_ways_to_write_one_day(text):
    assert named(text) == "2031-05-12"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("05/12/2031", "2031-05-12 2031-12-05"),
        ("5/13/31", "2031-05-13"),
        ("13-05-2031", "2031-05-13"),
        ("Sept. 3, 2030", "2030-09-03"),
        ("3 Sep. 2030", "2030-09-03"),
        ("2031-05", "2031-05-01..2031-05-31"),
        ("05/2031", "2031-05-01..2031-05-31"),
        ("2031年5月", "2031-05-01..2031-05-31"),
        ("February 2028", "2028-02-01..2028-02-29"),
        ("in May last year", "2030-05-01..2030-05-31"),
        ("in 2031", "2031-01-01..2031-12-31"),
        ("2031년", "2031-01-01..2031-12-31"),
        ("met April in 2023", "2023-01-01..2023-12-31"),
        ("the summer of 2022", "2022-06-01..2022-08-31"),
        ("winter 2022", "2021-12-01..2022-02-28 2022-12-01..2023-02-28"),
        ("Q3 2030", "2030-07-01..2030-09-30"),
        ("first week of May 2023", "2023-05-01..2023-05-07"),
        ("the last week of May 2023", "2023-05-25..2023-05-31"),
        ("the last weekend of May 2023", "2023-05-27..2023-05-28"),
        ("second half of 2023", "2023-07-02..2023-12-31"),
        ("mid-June 2023", "2023-06-11..2023-06-20"),
        ("the end of last month", "2031-04-21..2031-04-30"),
        ("start in June 2023", "2023-06-01..2023-06-30"),
        ("2030-01-02 or 2029-03-04", "2030-01-02 2029-03-04"),
    ],
)
def test_dates_of_the_calendar(text, expected):
    assert named(text) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("May 12", "2030-05-12 2031-05-12"),
        ("what happened on may 12?", "2030-05-12 2031-05-12"),
        ("the 12th of may meeting", "2030-05-12 2031-05-12"),
        ("5月12日", "2030-05-12 2031-05-12"),
        ("in June", "2030-06-01..2030-06-30 2031-06-01..2031-06-30"),
        ("the July invoice", "2030-07-01..2030-07-31 2031-07-01..2031-07-31"),
        ("end of March", "2030-03-21..2030-03-31 2031-03-21..2031-03-31"),
        ("during the summer", "2030-06-01..2030-08-31 2031-06-01..2031-08-31"),
    ],
)
def test_a_date_with_no_year_is_in_each_year(text, expected):
    assert named(text) == expected
    assert named(text, years=range(0)) == ""


def test_a_leap_day_is_in_the_years_that_have_one():
    assert named("29 February", years=range(2027, 2032)) == "2028-02-29"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("between 2031-01-05 and 2031-02-01", "2031-01-05..2031-02-01"),
        ("between August 11 and August 15 2023", "2023-08-11..2023-08-15"),
        ("from November to February 2031", "2030-11-01..2031-02-28"),
        ("from 20 December 2029 until 3 January", "2029-12-20..2030-01-03"),
        ("between March and May", "2030-03-01..2030-05-31 2031-03-01..2031-05-31"),
        ("between 2021 and 2023", "2021-01-01..2023-12-31"),
        ("between 3 and 7 May 2031", "2031-05-03..2031-05-07"),
        ("May 3-7, 2031", "2031-05-03..2031-05-07"),
        ("May 3 to 7, 2031", "2031-05-03..2031-05-07"),
        ("3–7 May 2031", "2031-05-03..2031-05-07"),
        ("May 3 - 7 June 2031", "2031-05-03..2031-06-07"),
        ("moved from 2031-05-12 to 2031-05-03", "2031-05-12 2031-05-03"),
        ("since March", "2031-03-01..2031-05-20"),
        ("since October", "2030-10-01..2031-05-20"),
    ],
)
def test_ranges(text, expected):
    assert named(text) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("today", "2031-05-20"),
        ("this morning", "2031-05-20"),
        ("yesterday’s call", "2031-05-19"),
        ("last night", "2031-05-19"),
        ("the day before yesterday", "2031-05-18"),
        ("this week", "2031-05-19..2031-05-25"),
        ("last week's notes", "2031-05-12..2031-05-18"),
        ("last weekend", "2031-05-17..2031-05-18"),
        ("this past weekend", "2031-05-17..2031-05-18"),
        ("this month", "2031-05-01..2031-05-31"),
        ("last quarter", "2031-01-01..2031-03-31"),
        ("last year", "2030-01-01..2030-12-31"),
        ("last Tuesday", "2031-05-13"),
        ("on Friday", "2031-05-16"),
        ("this Monday", "2031-05-19"),
        ("last May", "2030-05-01..2030-05-31"),
        ("last winter", "2030-12-01..2031-02-28"),
        ("this spring", "2031-03-01..2031-05-31"),
        ("twenty-one days ago", "2031-04-29"),
        ("a few days ago", "2031-05-15..2031-05-18"),
        ("two weeks ago", "2031-05-03..2031-05-09"),
        ("a month ago", "2031-04-01..2031-04-30"),
        ("past 10 days", "2031-05-10..2031-05-20"),
        ("the last two weeks", "2031-05-06..2031-05-20"),
        ("in the last month", "2031-04-20..2031-05-20"),
    ],
)
def test_times_counted_from_today(text, expected):
    assert named(text) == expected


def test_a_period_has_the_words_that_named_it():
    assert periods_in("what did we decide Last  week?", TODAY, YEARS) == [
        Period(date(2031, 5, 12), date(2031, 5, 18), "Last  week")
    ]


def test_counting_back_from_the_end_of_a_long_month():
    assert named("last month", date(2031, 3, 31)) == "2031-02-01..2031-02-28"
    assert named("past month", date(2031, 3, 31)) == "2031-02-28..2031-03-31"


def test_this_winter_is_the_one_under_way():
    assert named("this winter", date(2031, 1, 9)) == "2030-12-01..2031-02-28"
    assert named("this winter", date(2031, 12, 9)) == "2031-12-01..2032-02-29"


@pytest.mark.parametrize(
    "text",
    [
        "",
        "may I",
        "May I ask?",
        "march on",
        "this may fail",
        "step 2 may fail",
        "logging in may fail",
        "what did April say",
        "June likes tea",
        "a letter from June",
        "from June to Peter",
        "in June's opinion",
        "did I call April 3 times",
        "ask Jan",
        "written in Spring Boot",
        "order 2023",
        "in 2000 words",
        "port 8080",
        "version 4.1.10",
        "version 1.2.2023",
        "v1.2.2023",
        "1.2.2023.4",
        "10.0.0.1",
        "INV-2031-05",
        "555-12-2031",
        "1/2 cup",
        "the last week of the project",
        "in the last two weeks of the project",
        "her last year at school",
        "the last day",
        "last name",
        "the end of the month",
        "3 days",
        "3个月",
        "31 February 2031",
        "2031-13-01",
        "0000-01-01",
        "0年0月0日",
        "in 0",
        "99999999 days ago",
        "9999 years ago",
        "1,002 days ago",
        "1.5 days ago",
    ],
)
def test_what_names_nothing(text):
    assert named(text) == ""


@pytest.mark.slow
def test_no_words_and_no_clock_make_it_raise():
    chance = random.Random(0)
    common = "of the in and to - , . ago before after last this since between from 年 月 日"
    numbers = "0 1 12 31 29 3-7 2031 9999 ² ٣ 2031-05-12 05/12/2031 2031-00 İ \ud800"
    known = [*words.MONTHS, *words.SEASONS, *words.QUARTERS, *words.WEEKDAYS, *words.DAYS_BACK]
    known += [*words.UNITS, *words.NUMBERS, *words.TENS, *words.AMOUNTS, *words.ORDINALS]
    groups = [[*known, *words.THIRDS, "past", "final"], common.split(), numbers.split()]
    for _ in range(10_000):
        text = " ".join(chance.choice(chance.choice(groups)) for _ in range(6))
        today = chance.choice([TODAY, date.min, date.max])
        years = chance.choice([YEARS, range(3), range(9998, 10_001)])
        for period in periods_in(text, today, years):
            assert period.first <= period.last, text
            assert period.words in text


@pytest.mark.parametrize("piece", ["9", "1-", "1.", " ", "end of ", "day before ", "May 1 to "])
def test_a_long_query_takes_linear_time(piece):
    started = time.process_time()
    periods_in(piece * (50_000 // len(piece)), TODAY, YEARS)
    assert time.process_time() - started < 3
