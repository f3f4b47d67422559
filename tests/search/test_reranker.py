import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import numpy as np
import onnxruntime
import pytest

from spacekit import SpacekitError
from spacekit.search.reranker import DEFAULT_MODEL, OnnxReranker, checked_scores, reranker_for
from tests.search.tiny_models import cross_encoder, embedding_model, saved


class Fixed:
    def __init__(self, returned):
        self.returned = returned

    def score(self, query, texts):
        return self.returned


@pytest.fixture
def folder(tmp_path):
    return saved(tmp_path, cross_encoder())


def run_python(program, *arguments):
    command = [sys.executable, "-c", program, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=60)


def test_the_choice_comes_before_the_variable_and_that_before_the_default(folder, monkeypatch):
    assert reranker_for(None) is reranker_for(DEFAULT_MODEL)
    monkeypatch.setenv("SPACEKIT_RERANKER", str(folder))
    assert reranker_for(None) is reranker_for(folder) is not reranker_for(DEFAULT_MODEL)
    assert reranker_for(own := Fixed([])) is own
    with pytest.raises(SpacekitError, match="must have a `score"):
        reranker_for(object())


def test_threads_share_one_loaded_model(folder, monkeypatch):
    loads, load = [], onnxruntime.InferenceSession
    monkeypatch.setattr(onnxruntime, "InferenceSession", lambda *a: loads.append(a) or load(*a))
    with ThreadPoolExecutor(8) as pool:
        scores = list(pool.map(lambda n: reranker_for(folder).score("c", ["a " * n]), range(8)))
    assert scores == [[n] for n in range(8)] and len(loads) == 1


def test_each_text_is_scored_with_the_query_in_the_order_given(folder):
    sizes = [number * 37 % 100 for number in range(100)]
    scores = OnnxReranker(folder).score("a b", ["b " + "a " * size for size in sizes])
    assert scores == [1000 + size for size in sizes]
    assert OnnxReranker(folder).score("a", []) == []
    assert OnnxReranker(folder).score("\ud83d b", ["", "\ud83d a"]) == [1000, 1001]


@pytest.mark.parametrize(
    ("files", "window"),
    [
        ({}, 512),
        ({"config.json": {"max_position_embeddings": 64}}, 64),
        ({"tokenizer_config.json": {"model_max_length": 32}}, 32),
        ({"tokenizer_config.json": {"model_max_length": 10**30}}, 512),
    ],
)
def test_a_long_text_is_cut_and_the_query_is_kept(folder, files, window):
    scores = OnnxReranker(saved(folder, files)).score("b " * 10, ["a " * 5_000_000])
    assert scores == [10_000 + window - 10 - 3]


def test_a_long_query_leaves_room_for_the_text(folder):
    short, long = OnnxReranker(folder).score("b " * 100_000, ["a a", "a " * 1000])
    assert short == 507_002 and long % 1000 in (254, 255)


@pytest.mark.parametrize("files", [cross_encoder(labels=3), embedding_model()], ids=["3", "tokens"])
def test_another_kind_of_model_is_refused(tmp_path, files):
    with pytest.raises(SpacekitError, match="not a cross-encoder with one score"):
        OnnxReranker(saved(tmp_path, files)).score("a", ["a"])


def test_a_missing_model_is_an_error_only_when_it_is_used(tmp_path):
    reranker = reranker_for(tmp_path / "none")
    with pytest.raises(SpacekitError, match=r"reranking model.*no such folder.*SPACEKIT_RERANKER"):
        reranker.score("a", ["a"])


@pytest.mark.parametrize("returned", [[1, 2.0], (Decimal(1), 2), np.float32([1, 2])], ids=repr)
def test_any_list_of_numbers_serves(returned):
    scores = checked_scores(Fixed(returned), "q", ["a", "b"])
    assert scores == [1, 2] and {type(score) for score in scores} == {float}


def test_a_reranker_is_not_asked_about_no_texts():
    assert checked_scores(Fixed(None), "q", []) == []


@pytest.mark.parametrize(
    ("returned", "said"),
    [
        ([1], "the wrong number of scores: 1 instead of 2"),
        ([1, 2, 3], "the wrong number of scores: 3 instead of 2"),
        ([1, float("nan")], "the score nan"),
        ([1, float("-inf")], "the score -inf"),
        (["1", "2"], "str instead of a score"),
        ([1, None], "NoneType instead of a score"),
        (np.ones((2, 2)), "ndarray instead of a score"),
        (None, "NoneType instead of a list"),
        ({0: 0.5, 1: 0.2}, "dict instead of a list"),
        (b"12", "bytes instead of a list"),
    ],
)
def test_bad_scores_are_named(returned, said):
    with pytest.raises(SpacekitError, match=f"The reranker Fixed returned {said}"):
        checked_scores(Fixed(returned), "q", ["a", "b"])


def test_a_forked_worker_scores_and_exits(folder):
    program = """
import os, signal, sys
from spacekit.search.reranker import reranker_for
reranker = reranker_for(sys.argv[1])
reranker.score("c", ["a"])
if os.fork():
    assert os.wait()[1] == 0
signal.alarm(30)
assert reranker.score("c", ["a"]) == [1]
"""
    done = run_python(program, folder)
    assert done.returncode == 0, done.stderr
