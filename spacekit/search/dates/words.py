"""The words that dates and periods are written with, in lower case."""

from spacekit.search.common_words import word_set


def _numbered(words: str, start: int = 1, step: int = 1) -> dict[str, int]:
    return {word: start + place * step for place, word in enumerate(words.split())}


FULL_MONTHS = _numbered(
    "january february march april may june july august september october november december"
)
MONTHS = FULL_MONTHS | {name[:3]: month for name, month in FULL_MONTHS.items()} | {"sept": 9}
WEEKDAYS = _numbered("monday tuesday wednesday thursday friday saturday sunday", start=0)
SEASONS = _numbered("spring summer autumn winter", start=3, step=3) | {"fall": 9}
"""The month in which each starts, north of the equator."""
QUARTERS = _numbered("q1 q2 q3 q4", step=3)
"""The month in which each starts."""
PLAIN_MONTHS = FULL_MONTHS.keys() - word_set("march april may june august")
"""These are seldom a person or a verb, so they are months wherever they stand."""
VERBS = word_set("may march")

UNITS = {
    word: unit
    for unit in ("day", "week", "weekend", "month", "quarter", "year")
    for word in (unit, unit + "s")
}
NUMBERS = _numbered(
    "one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen "
    "sixteen seventeen eighteen nineteen"
)
TENS = _numbered("twenty thirty forty fifty sixty seventy eighty ninety", start=20, step=10)
AMOUNTS = {"a": (1, 1), "couple": (2, 3), "few": (2, 5), "several": (3, 7)}
"""The least and the most that each stands for."""
ORDINALS = _numbered("first second third fourth") | _numbered("1st 2nd 3rd 4th")
THIRDS = {"early": 1, "beginning": 1, "start": 1, "mid": 2, "middle": 2, "late": 3, "end": 3}
DAYS_BACK = {
    "today": 0,
    "tonight": 0,
    "this morning": 0,
    "this afternoon": 0,
    "this evening": 0,
    "yesterday": 1,
    "last night": 1,
}

CUES = word_set("in during throughout since until")
"""After one of these, "June" is no person and "2023" no mere number."""
WITHIN = word_set("in during throughout over for within from")
"""After one of these, "the last week" ends today."""
OWNERS = word_set("the a my your his her its our their whose")
"""After one of these, "last" means final, as in "her last week"."""
UNTIL = word_set("- – — to until till through")
AFTER_A_DATE = UNTIL | word_set("and or at in on about with for from when")
"""These seldom follow the verb "may"."""
MEASURES = UNITS.keys() | word_set(
    "times hours minutes seconds ms words characters tokens lines rows bytes steps people "
    "dollars euros pounds %"
)
"""A number before one of these is an amount."""
NUMBERED_THINGS = word_set("version v release build order invoice ticket #")
"""Digits after one of these are a name."""

YEAR_SIGNS = word_set("年 년")
MONTH_SIGNS = word_set("月 월")
DAY_SIGNS = word_set("日 号 號 일")
