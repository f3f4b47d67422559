"""The lazy ranking gives what working out every total would."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spacekit.search.ranking import Ranking

SCORES = st.lists(st.sampled_from([0.0, 0.0, 0.5]) | st.floats(0.01, 2), min_size=50, max_size=300)


def every_total(scores, cohesion):
    matches = sorted(filter(None, scores), reverse=True)
    usual = matches[49] if len(matches) > 50 else 0

    def around(values, at, reach):
        return values[max(at - reach, 0) : at] + values[at + 1 : at + reach + 1]

    excess = [max(score - usual, 0) for score in scores]
    raised = [own + cohesion * sum(around(excess, at, 8)) / 16 for at, own in enumerate(scores)]
    return [own + cohesion * max(around(raised, at, 2)) / 2 for at, own in enumerate(raised)]


@pytest.mark.slow
@given(SCORES, st.sampled_from([0, 0.3, 1]))
def test_every_total_comes_once_and_in_order(scores, cohesion):
    ranked = list(Ranking(scores).best_first(cohesion))
    expected = {at: total for at, total in enumerate(every_total(scores, cohesion)) if total}
    assert {at: total for total, at in ranked} == pytest.approx(expected)
    totals = [total for total, _ in ranked]
    assert len(ranked) == len(expected) and totals == sorted(totals, reverse=True)


def test_matches_hang_together_only_if_they_are_next_to_each_other():
    together = [1.0] * 10 + [0.0] * 90
    assert Ranking(together).cohesion() == 1
    assert Ranking(([1.0] + [0.0] * 9) * 10).cohesion() == 0
    assert Ranking([1.0] * 100).cohesion() == Ranking(together[:40]).cohesion() == 0
