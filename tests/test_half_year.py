"""A few users of the simulated half year, so that what it shows stays true."""

import pytest

from benchmarks.half_year import files, simulate
from spacekit import Space
from tests.support import write_files


@pytest.mark.slow
def test_auto_keeps_the_pinned_and_finds_the_old(root, clock):
    with Space.open(write_files(root, files()), ":memory:", clock=clock) as space:
        counts = simulate(space, clock, users=3)
    assert counts["auto pinned"] == counts["auto prompts"] > 100
    assert counts["auto found"] >= 0.95 * counts["auto asked"] > 2 * counts["full found"]
