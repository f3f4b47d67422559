"""The dates and periods that a text names. What could as well be something else names none.

A query is split into words, and each rule below tries to read a phrase from one of them on. No
rule looks more than a few words ahead, so the time taken is linear in the query's length.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import NamedTuple

from spacekit.search.dates import day_spans
from spacekit.search.dates import words as known
from spacekit.search.dates.day_spans import DaySpan, existing

# "1.2.2023.4", "1,000" and "June's" are one word each. Any other sign is a word of its own.
_WORD = re.compile(r"(?:[\dA-Za-zÀ-ɏ_]++(?:[./:'’](?=\w)|(?<=\d)(?:-(?=\d)|,(?=\d{3}\b)))?+)++|\S")
_YEAR_FIRST = re.compile(r"(\d{4})([-/.])(\d\d?)\2(\d\d?)(?:t\d\d:.*)?")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|(?<=/)\d\d)")
_YEAR_AND_MONTH = re.compile(r"(\d{4})[-/](\d\d)|(\d\d)/(\d{4})")
_DAYS = re.compile(r"(\d\d?)(?:st|nd|rd|th)?(?:-(\d\d?)(?:st|nd|rd|th)?)?")
_YEARS = range(1900, 2200)
"""Any other number is not taken for a year."""
_FIRST_WORDS = frozenset().union(
    ("between", "from", "since", "before", "after", "this", "last", "past", "final"),
    *(known.MONTHS, known.SEASONS, known.QUARTERS, known.WEEKDAYS, known.DAYS_BACK, known.UNITS),
    *(known.NUMBERS, known.TENS, known.AMOUNTS, known.ORDINALS, known.THIRDS),
)
"""A phrase starts with one of these or with a digit, so no rule is tried on any other word."""
_MAY_NAME_A_DATE = re.compile(
    rf"\d{{4}}|\d[/月월]|day|night|week|month|quarter|year|this|\b(?:{'|'.join(known.MONTHS)}"
    rf"|{'|'.join(known.SEASONS | known.QUARTERS)})\b"
)
"""Every phrase has one of these. Most entries have none, and are spared the rules."""


@dataclass(frozen=True)
class Period:
    """The days from `first` to `last`, both included."""

    first: date
    last: date
    words: str
    """The text of the query that named it."""

    @property
    def is_outside_its_dates(self) -> bool:
        """As "before March" is, which is all but March."""
        return self.words.lower().startswith(("before", "after"))


class _SplitText(NamedTuple):
    matches: list[re.Match[str]]
    words: list[str]
    today: date
    years: Sequence[int]
    """The years in which a date with no year is looked for."""

    def word(self, at: int) -> str:
        return self.words[at] if 0 <= at < len(self.words) else ""

    def noun(self, at: int) -> str:
        """The word without a possessive ending, as in "last week's notes"."""
        return self.word(at).removesuffix("'s")

    def skip(self, at: int, *optional: str) -> int:
        """The place after those of the `optional` words that stand here, in their order."""
        for word in optional:
            at += self.word(at) == word
        return at

    def number(self, at: int) -> int | None:
        word = self.word(at)
        return int(word) if word.isdecimal() and len(word) <= 4 else None

    def continues_a_name(self, at: int) -> bool:
        """Whether these are the digits of "INV-2031-05" or "version 1.2.2023"."""
        if not self.word(at)[0].isdecimal():
            return False
        if self.word(at - 1) == "-" and at >= 2:
            return self.matches[at].start() - self.matches[at - 2].end() == 1
        return self.word(at - 1) in known.NUMBERED_THINGS and not _is_iso(self.word(at))

    def is_verb(self, at: int, end: int) -> bool:
        """Whether the month of a phrase that stops at `end` reads as in "step 2 may fail"."""
        following = self.word(end)
        goes_on = following.isalpha() and following not in known.AFTER_A_DATE
        return goes_on and self.matches[at][0] in known.VERBS and self.word(at - 1) != "of"

    def in_years(self, *years: int) -> "_SplitText":
        return self._replace(years=years)


class _NamedPeriod(NamedTuple):
    spans: list[DaySpan]
    """One for each reading. A phrase such as "31 February 2031" has none."""
    end: int
    """The place of the word after the phrase."""
    yearly: bool = False
    """Whether the phrase names no year."""


def periods_in(text: str, today: date, years: Sequence[int]) -> list[Period]:
    """The distinct periods that the query `text` names, in its order.

    A date with no year gives one for each of `years`, and 05/12/2031 one for each reading.
    """
    named: dict[DaySpan, str] = {}
    for found, words in _phrases(text, today, years, (_range, _since, _before_or_after, _phrase)):
        for span in found.spans:
            named.setdefault(span, words)
    return [Period(*span, words) for span, words in named.items()]


def dates_in(text: str, stated: date) -> list[DaySpan]:
    """The days that an entry is about. With no year, a date is the nearest such to `stated`."""
    if not _MAY_NAME_A_DATE.search(text.lower()):
        return []
    years, spans = range(stated.year - 1, stated.year + 2), []
    for found, _ in _phrases(text, stated, years, (_range, _phrase)):
        nearest = sorted(found.spans, key=lambda span: abs(span.first - stated))[:1]
        spans += nearest if found.yearly else found.spans
    return list(dict.fromkeys(spans))


def _phrases(
    text: str,
    today: date,
    years: Sequence[int],
    rules: Sequence[Callable[[_SplitText, int], _NamedPeriod | None]],
) -> Iterator[tuple[_NamedPeriod, str]]:
    """Each phrase that names a period, with its text. The first of the `rules` that fits wins."""
    matches = list(_WORD.finditer(text))
    words = [match[0].lower().replace("’", "'") for match in matches]
    query = _SplitText(matches, words, today, years)
    end = 0
    for at, word in enumerate(words):
        if at < end or not (word[0].isdecimal() or word.removesuffix("'s") in _FIRST_WORDS):
            continue
        if query.continues_a_name(at):
            continue
        if found := next(filter(None, (rule(query, at) for rule in rules)), None):
            end = found.end
            yield found, text[matches[at].start() : matches[end - 1].end()]


def _one(make: Callable[[date], DaySpan], query: _SplitText, end: int) -> _NamedPeriod:
    """A phrase with one reading, which depends on today."""
    return _NamedPeriod(existing(make, [query.today]), end)


# Phrases that are built on other phrases. `cued` says that the words before promise a date.


def _range(query: _SplitText, at: int) -> _NamedPeriod | None:
    """Reads "between A and B", "from A to B" and "A to B"."""
    opening = query.word(at)
    start_at = at + (opening in ("between", "from"))
    joints = known.UNTIL | {"and"} if opening == "between" else known.UNTIL
    if not (start := _phrase(query, start_at, cued=start_at > at)):
        return _range_in_month(query, start_at, joints)
    stop_at = start.end + 1
    if query.word(start.end) not in joints or not (stop := _phrase(query, stop_at, cued=True)):
        return None
    # An end with no year takes the one that brings it nearest to the other end.
    spans = []
    if start.yearly and not stop.yearly:
        for _, last in stop.spans:
            near = _spans_at(query.in_years(last.year - 1, last.year), start_at)
            spans += [DaySpan(first, last) for first, _ in near if first <= last][-1:]
    else:
        for first, _ in start.spans:
            near = _spans_at(query.in_years(first.year, first.year + 1), stop_at)
            spans += [DaySpan(first, last) for _, last in near if first <= last][:1]
    return _NamedPeriod(spans, stop.end, start.yearly and stop.yearly) if spans else None


def _spans_at(query: _SplitText, at: int) -> list[DaySpan]:
    found = _phrase(query, at, cued=True)
    return sorted(found.spans) if found else []


def _range_in_month(query: _SplitText, at: int, joints: frozenset[str]) -> _NamedPeriod | None:
    """Reads "3 to 7 May"."""
    start = _days(query, at)
    if not start or query.word(at + 1) not in joints or not _days(query, at + 2):
        return None
    if not (stop := _day_and_month(query, at + 2)):
        return None
    later = [last for _, last in stop.spans if start[0] <= last.day]
    spans = [DaySpan(last.replace(day=start[0]), last) for last in later]
    return stop._replace(spans=spans) if spans else None


def _since(query: _SplitText, at: int) -> _NamedPeriod | None:
    """Reads "since March", which lasts until today."""
    if query.word(at) != "since":
        return None
    recent = query.in_years(query.today.year - 1, query.today.year)
    if not (start := _phrase(recent, at + 1, cued=True)):
        return None
    spans = [DaySpan(first, query.today) for first, _ in start.spans if first <= query.today]
    return _NamedPeriod(spans[-1:] if start.yearly else spans, start.end)


def _before_or_after(query: _SplitText, at: int) -> _NamedPeriod | None:
    """Reads "before March 2031", "after 5 January", and both with "and" between them."""
    if not (first := _one_side(query, at)):
        return None
    second_at = query.skip(first.end, ",", "and", "but")
    if query.word(second_at) == query.word(at) or not (second := _one_side(query, second_at)):
        return first
    [one], [other] = first.spans, second.spans
    both = DaySpan(max(one.first, other.first), min(one.last, other.last))
    return _NamedPeriod([both], second.end) if both.first <= both.last else first


def _one_side(query: _SplitText, at: int) -> _NamedPeriod | None:
    """A date with no year is the latest such that has begun."""
    side = query.word(at)
    if side not in ("before", "after"):
        return None
    if not (edge := _phrase(query, query.skip(at + 1, "the"), cued=True)) or not edge.spans:
        return None
    spans = sorted(edge.spans)
    if edge.yearly:
        spans = [span for span in spans if span.first <= query.today][-1:] or spans[:1]
    if side == "before":  # Of two readings, that which leaves out less.
        found = existing(lambda one: DaySpan(date.min, one.first - timedelta(1)), spans[-1:])
    else:
        found = existing(lambda one: DaySpan(one.last + timedelta(1), date.max), spans[:1])
    return _NamedPeriod(found, edge.end) if found else None


def _phrase(query: _SplitText, at: int, cued: bool = False) -> _NamedPeriod | None:
    return _part(query, at) or _offset(query, at) or _simple(query, at, cued)


def _part(query: _SplitText, at: int) -> _NamedPeriod | None:
    """Reads "end of March", "mid-2023" and "first week of May"."""
    word, unit = query.word(at), query.word(at + 1)
    if third := known.THIRDS.get(word):
        inner_at = query.skip(at + 1, "-", "of", "in", "the")
        if word in ("beginning", "start", "middle", "end") and unit != "of":
            return None  # A verb, as in "start in June".
        if inner := _simple(query, inner_at, cued=True):
            return inner._replace(spans=[day_spans.share(one, third, 3) for one in inner.spans])
    elif (
        (word in known.ORDINALS or word in ("last", "final"))
        and (unit in known.UNITS.values() or unit == "half")
        and query.word(at + 2) in ("of", "in")
        and (inner := _simple(query, query.skip(at + 3, "the"), cued=True))
    ):
        place = known.ORDINALS.get(word)
        spans = existing(lambda one: day_spans.nth(one, place, unit), inner.spans)
        return inner._replace(spans=spans)
    return None


def _offset(query: _SplitText, at: int) -> _NamedPeriod | None:
    """Reads "two days after 12 May", "the week before last Friday" and "day before yesterday"."""
    least, most, unit_at = _amount(query, at) or (1, 1, query.skip(at, "last"))
    unit, side = known.UNITS.get(query.word(unit_at)), query.word(unit_at + 1)
    if not unit or side not in ("before", "after"):
        return None
    if not (inner := _simple(query, unit_at + 2, cued=False)):
        return None

    def beside(span: DaySpan) -> DaySpan:
        if side == "before":
            return _away(span.first, -most, -least, unit)
        return _away(span.last, least, most, unit)

    return inner._replace(spans=existing(beside, inner.spans))


def _simple(query: _SplitText, at: int, cued: bool) -> _NamedPeriod | None:
    return (
        _in_digits(query, at)
        or _with_signs(query, at)
        or _day_and_month(query, at)
        or _whole_months(query, at, cued)
        or _whole_year(query, at, cued)
        or _near_day(query, at)
        or _ago(query, at)
        or _up_to_today(query, at)
        or _this_or_last(query, at)
    )


# Dates of the calendar.


def _is_iso(word: str) -> bool:
    return "-" in word and bool(_YEAR_FIRST.fullmatch(word))


def _in_digits(query: _SplitText, at: int) -> _NamedPeriod | None:
    """Reads "2031-05-12", "12.05.2031", "05/12/31", "2031-05" and "05/2031"."""
    word = query.word(at)
    if match := _YEAR_FIRST.fullmatch(word):
        year, readings = int(match[1]), [(int(match[3]), int(match[4]))]
    elif match := _YEAR_LAST.fullmatch(word):
        year = int(match[4]) + (2000 if len(match[4]) == 2 else 0)
        readings = [(int(match[3]), int(match[1]))]
        if match[2] != ".":  # Those who write dots put the day first.
            readings.append((int(match[1]), int(match[3])))
    elif match := _YEAR_AND_MONTH.fullmatch(word):
        year, month = int(match[1] or match[4]), int(match[2] or match[3])
        spans = existing(lambda one: day_spans.months(year, one), [month])
        return _NamedPeriod(spans, at + 1) if year in _YEARS else None
    else:
        return None
    spans = existing(lambda one: day_spans.days(date(year, *one)), sorted(readings))
    return _NamedPeriod(spans, at + 1) if year in _YEARS else None


def _with_signs(query: _SplitText, at: int) -> _NamedPeriod | None:
    """Reads "2031年5月12日" and "2031년 5월 12일", also without the year or the day."""
    numbers = []
    for signs in (known.YEAR_SIGNS, known.MONTH_SIGNS, known.DAY_SIGNS):
        numbers.append(query.number(at) if query.word(at + 1) in signs else None)
        at += 0 if numbers[-1] is None else 2
    year, month, day = numbers
    if year is not None and year not in _YEARS:
        return None
    if month is None:
        return _NamedPeriod([day_spans.months(year, 1, 12)], at) if year else None

    def in_year(year: int) -> DaySpan:
        if day is None:
            return day_spans.months(year, month)
        return day_spans.days(date(year, month, day))

    return _NamedPeriod(existing(in_year, [year] if year else query.years), at, yearly=not year)


def _day_and_month(query: _SplitText, at: int) -> _NamedPeriod | None:
    """Reads "12 May", "12th of May", "May 12th" and "May 3-7", with or without a year."""
    if days := _days(query, at):
        month_at = query.skip(at + 1, "of", "-")
        end = month_at + 1
    elif query.word(at) in known.MONTHS:
        month_at, day_at = at, query.skip(_after_month(query, at), "the")
        days, end = _days(query, day_at), day_at + 1
        if days and query.word(end) in known.UNTIL and (stop := _last_day(query, end + 1)):
            days, end = (days[0], max(days[0], stop)), end + 2
        if query.word(end) in known.MEASURES:
            return None
    else:
        return None
    if not days or not (month := known.MONTHS.get(query.word(month_at))):
        return None
    first, last = days
    year, end = _year_after(query, end)
    if not year and query.is_verb(month_at, end):
        return None
    spans = existing(
        lambda year: DaySpan(date(year, month, first), date(year, month, last)),
        [year] if year else query.years,
    )
    return _NamedPeriod(spans, end, yearly=not year)


def _days(query: _SplitText, at: int) -> tuple[int, int] | None:
    """The first and the last day of "12", "12th" or "3-7"."""
    if not (match := _DAYS.fullmatch(query.word(at))):
        return None
    first, last = int(match[1]), int(match[2] or match[1])
    return (first, last) if 1 <= first <= last <= 31 else None


def _last_day(query: _SplitText, at: int) -> int | None:
    """The 7 of "May 3 to 7", but not of "May 3 to 7 June" or "May 3 - 7 people"."""
    following = query.word(at + 1)
    if following.isalpha() and following not in known.AFTER_A_DATE:
        return None
    return days[1] if (days := _days(query, at)) else None


def _after_month(query: _SplitText, at: int) -> int:
    """The place after a month's name, and after the stop of a short one."""
    is_short = query.word(at) in known.MONTHS and query.word(at) not in known.FULL_MONTHS
    return query.skip(at + 1, ".") if is_short else at + 1


def _year(query: _SplitText, at: int) -> int | None:
    year = query.number(at)
    return year if year and year in _YEARS and query.word(at + 1) not in known.MEASURES else None


def _year_after(query: _SplitText, end: int) -> tuple[int | None, int]:
    """The year that follows a phrase, if any, and where the phrase then ends."""
    at = query.skip(_after_month(query, end - 1), ",", "-", "of", "in")
    if year := _year(query, at):
        return year, at + 1
    if query.word(at) in ("this", "last") and query.word(at + 1) == "year":
        return query.today.year - (query.word(at) == "last"), at + 2
    return None, end


def _whole_months(query: _SplitText, at: int, cued: bool) -> _NamedPeriod | None:
    """Reads "May 2031", "in June", "summer 2022" and "Q3 2031"."""
    word = query.word(at)
    if not (month := known.MONTHS.get(word) or known.SEASONS.get(word) or known.QUARTERS.get(word)):
        return None
    year, end = _year_after(query, at + 1)
    cue = query.word(at - 1)
    if cue == "the" and word in known.SEASONS:
        cue = query.word(at - 2)
    is_date = cued or cue in known.CUES or (word in known.PLAIN_MONTHS and cue != "next")
    if not year and (not is_date or query.is_verb(at, end) or _is_name(query, at)):
        return None
    if not is_date and query.word(at + 1) in ("in", "this", "last") and word not in known.QUARTERS:
        return None  # As in "met April in 2023" and "prices fall this year".
    years = [year] if year else query.years
    if word == "winter" and years:  # A year has the end of one winter and the start of the next.
        years = [years[0] - 1, *years]
    length = 1 if word in known.MONTHS else 3
    spans = existing(lambda year: day_spans.months(year, month, length), years)
    return _NamedPeriod(spans, end, yearly=not year)


def _is_name(query: _SplitText, at: int) -> bool:
    """Whether a capital makes a name of a season, as in "written in Spring Boot"."""
    return query.word(at) in known.SEASONS and query.matches[at][0].istitle()


def _whole_year(query: _SplitText, at: int, cued: bool) -> _NamedPeriod | None:
    """Reads "in 2031"."""
    cue = query.word(at - 1)
    if (cued or cue in known.CUES or cue in ("from", "year")) and (year := _year(query, at)):
        return _NamedPeriod([day_spans.months(year, 1, 12)], at + 1)
    return None


# Times that are counted from today.


def _near_day(query: _SplitText, at: int) -> _NamedPeriod | None:
    """Reads "yesterday", "this morning" and "on Tuesday", which is the latest one."""
    pair = f"{query.word(at)} {query.noun(at + 1)}"
    if query.noun(at) in known.DAYS_BACK:
        back, end = known.DAYS_BACK[query.noun(at)], at + 1
    elif pair in known.DAYS_BACK and not (pair == "last night" and _means_final(query, at)):
        back, end = known.DAYS_BACK[pair], at + 2
    else:
        weekday = known.WEEKDAYS.get(query.word(at))
        if weekday is None or query.word(at - 1) not in ("on", "since"):
            return None
        date_at = query.skip(at + 1, ",", "the")
        if _day_and_month(query, date_at) or _in_digits(query, date_at):
            return None
        back, end = (query.today.weekday() - weekday) % 7, at + 1
    return _one(lambda today: day_spans.about(today, -back, "day"), query, end)


def _amount(query: _SplitText, at: int) -> tuple[int, int, int] | None:
    """The least and the most that "3", "twenty-one" or "a few" means, and the place after it."""
    if query.word(at) == "a" and query.word(at + 1) in known.AMOUNTS:
        at += 1
    word = query.word(at)
    if word in known.AMOUNTS:
        return *known.AMOUNTS[word], query.skip(at + 1, "of")
    if tens := known.TENS.get(word):
        ones_at = query.skip(at + 1, "-")
        ones = known.NUMBERS.get(query.word(ones_at), 0)
        return tens + ones, tens + ones, ones_at + 1 if ones else at + 1
    count = known.NUMBERS.get(word) or query.number(at)
    return (count, count, at + 1) if count else None


def _away(day: date, least: int, most: int, unit: str) -> DaySpan:
    return DaySpan(day_spans.about(day, least, unit).first, day_spans.about(day, most, unit).last)


def _ago(query: _SplitText, at: int) -> _NamedPeriod | None:
    """Reads "3 days ago" and "a few weeks ago"."""
    if not (amount := _amount(query, at)):
        return None
    least, most, unit_at = amount
    if not (unit := known.UNITS.get(query.word(unit_at))) or query.word(unit_at + 1) != "ago":
        return None
    return _one(lambda today: _away(today, -most, -least, unit), query, unit_at + 2)


def _means_final(query: _SplitText, at: int, end: int | None = None) -> bool:
    """Whether "last" is that of "her last week" or "the last two weeks of the project"."""
    if query.word(end or at + 2) in ("of", "before"):
        return True
    owner = query.word(at - 1)
    return owner in known.OWNERS and not (owner == "the" and query.word(at - 2) in known.WITHIN)


def _up_to_today(query: _SplitText, at: int) -> _NamedPeriod | None:
    """Reads "past 10 days", "the last two weeks" and "in the last month"."""
    word = query.word(at)
    if word not in ("last", "past"):
        return None
    amount = _amount(query, at + 1)
    _, count, unit_at = amount or (1, 1, at + 1)
    unit, end = known.UNITS.get(query.word(unit_at)), unit_at + 1
    if not unit or unit == "weekend" or query.word(end) in ("of", "before"):
        return None
    has_article = query.word(at - 1) == "the"
    if word == "last" and not amount and not has_article:
        return None  # A plain "last week" is the calendar's.
    if word == "last" and not (amount and has_article) and _means_final(query, at, end):
        return None
    return _one(lambda today: DaySpan(day_spans.moved(today, -count, unit), today), query, end)


def _this_or_last(query: _SplitText, at: int) -> _NamedPeriod | None:
    """Reads "this month", "last week", "last Tuesday", "last June" and "this summer"."""
    which, word, end = query.word(at), query.noun(at + 1), at + 2
    if which == "past" and query.word(at - 1) == "this":
        which = "last"
    if which not in ("this", "last") or (which == "last" and _means_final(query, at)):
        return None
    is_last = which != "this"
    if word in known.UNITS.values() and word != "day":
        back = int(is_last)
        return _one(
            lambda today: day_spans.whole(word, day_spans.moved(today, -back, word)), query, end
        )
    if (weekday := known.WEEKDAYS.get(word)) is not None:
        if is_last:
            return _one(lambda today: day_spans.weekday_before(today, weekday), query, end)
        ahead = weekday - query.today.weekday()
        return _one(lambda today: day_spans.about(today, ahead, "day"), query, end)
    month = known.FULL_MONTHS.get(word) or known.SEASONS.get(word)
    if not month or query.is_verb(at + 1, end) or _is_name(query, at + 1):
        return None
    if _day_and_month(query, at + 1) or _year_after(query, end)[0]:
        return None  # What follows is more exact.
    today, length = query.today, 1 if word in known.MONTHS else 3
    years = range(today.year - 2, today.year + 1)
    spans = existing(lambda year: day_spans.months(year, month, length), years)
    if is_last:
        return _NamedPeriod([span for span in spans if span.last < today][-1:], end)
    under_way = [span for span in spans if span.first <= today <= span.last]
    return _NamedPeriod(under_way or [span for span in spans if span.last.year == today.year], end)
