"""Semantic and hybrid search: with the real default model, and with a counting stand-in."""

import math
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from spacekit import Space, SpacekitError
from spacekit.search.onnx.embedder import OnnxEmbedder
from spacekit.store.drivers.location import database_at
from tests.support import cli_json, notes_space, remember, write_files

SEMANTIC = "---\nmemory: {read: [{name: notes, mode: semantic}], write: notes}\n---\n"


class Letters:
    """Embeds a text as its counts of letters, and records what it was given."""

    def __init__(self, name="letters"):
        self.name, self.seen = name, []

    def embed(self, texts):
        self.seen += texts
        return [[text.count(letter) for letter in "abcxyz"] for text in texts]


def vectors_in(store):
    with closing(database_at(store, None)) as database, database.read() as tx:
        return tx.run("SELECT count(*) FROM vectors WHERE entry <> ''")[0][0]


def test_each_text_is_embedded_once_and_erased_with_its_entry(open_space, store):
    first, second, other = Letters(), Letters(), Letters("other")
    space = open_space(notes_space("scope: user", SEMANTIC), embedder=first)
    with space.run("a", {"user": "7"}) as run:
        run.remember_many(["aab", "xyz"])
        assert first.seen == []
        assert [(hit.text, round(hit.score, 2)) for hit in run.recall("a")] == [("aab", 0.89)]
    assert open_space(embedder=second).run("a", {"user": "7"}).recall("z")[0].text == "xyz"
    assert second.seen == ["z"]
    open_space(embedder=other).run("a", {"user": "7"}).recall("z")
    assert sorted(other.seen) == ["Seed.", "aab", "xyz", "z"]
    assert vectors_in(store) == 4
    space.store.erase(context={"user": "7"})
    assert vectors_in(store) == 0


def test_a_replaced_entry_gets_a_new_vector(open_space):
    with open_space(notes_space(agent=SEMANTIC), embedder=Letters()).run("a") as run:
        for text, query in (("aaa", "a"), ("zzz", "z")):
            run.remember(text, key="k")
            assert [hit.text for hit in run.recall(query)] == [text]
        assert run.recall("a") == []


def test_embedding_one_users_entries_does_not_stop_other_users(open_space):
    started, release = threading.Event(), threading.Event()

    class Slow(Letters):
        def embed(self, texts):
            if "aaa" in texts:
                started.set()
                release.wait(30)
            return super().embed(texts)

    space = open_space(notes_space("scope: user", SEMANTIC), embedder=Slow())
    first, second = (space.run("a", {"user": user}) for user in "12")
    first.remember("aaa")
    second.remember("zzz")
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(first.recall, "a")
        try:
            assert started.wait(10)
            assert pool.submit(second.recall, "z").result(10)[0].text == "zzz"
        finally:
            release.set()
        assert slow.result()[0].text == "aaa"


@pytest.mark.parametrize("returned", [[[1, [2]]], [[]], [["x"]], [{}], None], ids=repr)
def test_a_broken_embedder_is_named(open_space, returned):
    embedder = Letters()
    embedder.embed = lambda texts: returned
    run = open_space(notes_space(agent=SEMANTIC), embedder=embedder).run("a")
    with pytest.raises(SpacekitError, match="'letters' did not return one vector"):
        run.recall("a")


@pytest.mark.parametrize("mode", ["semantic", "hybrid"])
def test_meaning_is_found_without_shared_words(open_space, default_model, mode):
    filler = "The invoice total was carried over to the next quarter. " * 100
    with open_space(notes_space()).run("a") as run:
        run.remember_many(
            ["Owns two dogs.", "Pays by invoice.", filler + "Is allergic to peanuts."]
        )
        assert run.recall("pets", mode="keyword") == []
        assert run.recall("pets", mode=mode)[0].text == "Owns two dogs."
        assert run.recall("nut allergy", mode=mode)[0].text.endswith("peanuts."), "not cut"
        assert run.recall("orbital mechanics", mode=mode, threshold=0.3) == []


def test_a_model_runs_offline_from_a_read_only_folder(root, tmp_path, default_model):
    folder = shutil.copytree(default_model, tmp_path / "model")
    for path in (folder, *folder.rglob("*")):
        path.chmod(0o555)
    write_files(root, notes_space(agent=SEMANTIC))
    with Space.open(root, embedder=folder) as space:
        space.check()
        remember(space, "Owns two dogs.")
    before, nowhere = sorted(folder.rglob("*")), tmp_path / "no-home"
    env = {"SPACEKIT_EMBEDDER": str(folder), "HF_HUB_OFFLINE": "1"}
    env |= dict.fromkeys(("HOME", "HF_HOME", "XDG_CACHE_HOME"), str(nowhere))
    assert cli_json("recall", "a", "pets", cwd=root, env=env)["hits"][0]["text"] == "Owns two dogs."
    assert sorted(folder.rglob("*")) == before and not nowhere.exists()


def test_a_cache_with_part_of_the_model_is_completed(root, tmp_path, default_model):
    snapshot = default_model
    copy = shutil.copytree(snapshot.parents[1], tmp_path / "hub" / snapshot.parents[1].name)
    (copy / "snapshots" / snapshot.name / "tokenizer.json").unlink()
    write_files(root, notes_space(agent=SEMANTIC))
    env = {"HF_HUB_CACHE": str(tmp_path / "hub")}
    assert cli_json("recall", "a", "seeds", cwd=root, env=env)["hits"][0]["text"] == "Seed."


def test_a_missing_model_fails_the_check(root, tmp_path):
    space = Space.open(
        write_files(root, notes_space(agent=SEMANTIC)), ":memory:", embedder=tmp_path
    )
    with pytest.raises(SpacekitError, match="Cannot load the embedding model"):
        space.check()


@pytest.mark.parametrize("searches", [False, True])
def test_a_worker_that_is_forked_after_the_model_was_loaded_exits(root, default_model, searches):
    program = f"""
import os, signal, sys, spacekit
space = spacekit.Space.open(sys.argv[1])
space.check()
def search():
    assert space.run("a").recall("seeds")[0].text == "Seed."
if os.fork():
    assert os.wait()[1] == 0
    search()
else:
    signal.alarm(60)
    if {searches}:
        search()
"""
    write_files(root, notes_space(agent=SEMANTIC))
    done = subprocess.run([sys.executable, "-c", program, root], capture_output=True, timeout=120)
    assert done.returncode == 0, done.stderr.decode()


def test_hybrid_spreads_the_cosines_of_a_model_that_finds_everything_alike(open_space):
    embedder = Letters()
    run = open_space(notes_space(), embedder=embedder).run("a")
    run.remember_many(["aab", "abcxy"])
    assert len(run.recall("a", mode="hybrid")) == 2
    embedder.unrelated_cosine = 0.7
    [hit] = (hit for hit in run.recall("a", mode="hybrid") if "may_correct" not in hit.parts)
    assert hit.score == pytest.approx(math.tanh((hit.parts["semantic"] - 0.7) / 0.3 / 2), abs=1e-3)


def test_the_default_model_finds_unrelated_texts_unlike(default_model):
    assert 0 <= OnnxEmbedder(default_model).unrelated_cosine < 0.1
