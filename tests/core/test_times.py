"""Every filter by time reads its ends alike, in the library, the command and the API."""

from datetime import UTC, datetime

import pytest

from spacekit import RefusedError
from tests.support import cli, json_lines, notes_space, remember

FILTERS = {
    "entries": lambda space, **period: space.store.entries(**period),
    "runs": lambda space, **period: space.traces.runs(people=False, **period),
}


@pytest.fixture
def space(open_space, clock):
    clock.now = datetime(2031, 4, 5, 14, 30, tzinfo=UTC).timestamp()
    remember(space := open_space(notes_space()), "Likes tea.")
    clock.advance(seconds=3600)
    return space


@pytest.mark.parametrize("kind", FILTERS)
def test_both_ends_count_and_may_be_dates_times_or_ages(space, kind):
    for since, until, found in [
        ("2031-04-05", "2031-04-05", 1),
        ("2031-04-05T14:30", "2031-04-05t14:30z", 1),
        (None, "2031-04-05T16:29+02:00", 0),
        ("2031-04-06", None, 0),
        ("2h", "30m", 1),
        ("59min", None, 0),
    ]:
        assert len(FILTERS[kind](space, since=since, until=until)) == found, (since, until)


@pytest.mark.parametrize("kind", FILTERS)
@pytest.mark.parametrize(
    "period", [{"since": "soon"}, {"until": 5}, {"since": "1h", "until": "2h"}]
)
def test_a_wrong_period_is_refused(space, kind, period):
    with pytest.raises(RefusedError):
        FILTERS[kind](space, **period)


def test_recall_takes_an_age(space):
    with space.run("a") as run:
        assert [hit.text for hit in run.recall(since="2h")] == ["Likes tea."]
        assert run.recall(since="30min") == []


def test_a_filter_that_does_not_exist_is_an_error(space):
    for find in FILTERS.values():
        with pytest.raises(TypeError, match="sinse"):
            find(space, sinse="2h")


def test_trace_finds_the_day_that_both_ends_name(sample):
    cli("prompt", "support", "--context", "contract_id=88", cwd=sample)
    [run] = json_lines(cli("trace", "--list", "--json", cwd=sample).stdout)
    day = ["--since", run["started"][:10], "--until", run["started"][:10]]
    assert run["id"] in cli("trace", "--list", *day, cwd=sample).stdout
    assert "not a date" in cli("trace", "--since", "soon", cwd=sample, code=2).stderr
