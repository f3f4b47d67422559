"""Turning text into search terms."""

import time

from spacekit.search.terms import terms


def test_a_run_of_combining_marks_takes_linear_time():
    start = time.process_time()
    assert terms("tea" + "\u0301\u0316" * 100_000) == ["tea"]
    assert time.process_time() - start < 5
