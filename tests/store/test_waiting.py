"""One slow caller does not stop the others. Each test holds one back until the others are done."""

import asyncio
import io
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from spacekit import StoreError
from spacekit.search.index import Index
from spacekit.store.drivers.location import database_at
from tests.runtime.recall.test_semantic import Letters
from tests.support import EIGHT, SEVEN, notes_space, remember, shown, texts

PATIENCE = 20


class Gate:
    """Holds back the threads that pass it, until it is opened."""

    def __init__(self):
        self.reached, self.opened = threading.Event(), threading.Event()

    def __call__(self, *_):
        self.reached.set()
        assert self.opened.wait(2 * PATIENCE)


@pytest.fixture
def gate():
    return Gate()


@pytest.fixture
def threads(gate):
    with ThreadPoolExecutor(4) as pool:
        yield pool
        gate.opened.set()


@contextmanager
def another_writer(store):
    """Another process's connection, which has every overlay locked."""
    with closing(database_at(store, None)) as database, database.write() as tx:
        tx.run("SELECT id FROM overlays" + tx.for_update)
        yield tx


def test_reads_and_previews_pass_a_writer_who_waits(open_space, store, threads):
    space = open_space(notes_space("scope: user"))
    notebook, entry = space.notebooks.create("a", SEVEN), remember(space, "1", context=SEVEN).entry

    def look():
        assert shown(space.preview("a", SEVEN)) == texts(space.store.entries()) == ["1"]
        assert space.store.erase(context=SEVEN, dry_run=True)["entries"] == 1
        assert space.store.forget(entry.id, dry_run=True) == entry
        assert space.store.undo(entry.run, dry_run=True).removed == [entry.id]
        assert space.notebooks.delete(notebook.id, dry_run=True) == notebook

    with space.run("a", SEVEN) as run:
        with another_writer(store):
            waiting = threads.submit(run.remember, "2")
            time.sleep(0.1)
            threads.submit(look).result(PATIENCE)
            assert not waiting.done()
        assert waiting.result(PATIENCE).outcome == "added"


class StalledOutput(io.StringIO):
    def __init__(self, gate):
        super().__init__()
        self.gate = gate

    def write(self, text):
        if '"entry"' in text:
            self.gate()
        return super().write(text)


def test_an_erasure_waits_for_a_stalled_export_and_runs_go_on(open_space, store, gate, threads):
    space = open_space(notes_space("scope: user"))
    remember(space, "zqu", context=SEVEN)
    export = threads.submit(open_space().store.export, StalledOutput(gate))
    assert gate.reached.wait(PATIENCE)
    erasure = threads.submit(space.store.erase, context=SEVEN)
    while space.store.entries(context=SEVEN):
        time.sleep(0.01)
    for number, writer in enumerate((space, open_space()) * 10):
        threads.submit(remember, writer, f"Fact {number}.", context=EIGHT).result(PATIENCE)
    assert "://" in store or not erasure.done()
    gate.opened.set()
    assert export.result(PATIENCE)["entries"] == erasure.result(PATIENCE)["entries"] == 1
    assert not any(b"zqu" in file.read_bytes() for file in Path(store).parent.glob("store.db*"))


@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
def test_an_erasure_says_so_if_a_reader_keeps_the_bytes(
    open_space, store, gate, threads, monkeypatch
):
    monkeypatch.setattr("spacekit.admin.erasure.erase.SCRUB_SECONDS", 0.1)
    space = open_space(notes_space("scope: user"))
    remember(space, "zqu", context=SEVEN)
    export = threads.submit(space.store.export, StalledOutput(gate))
    assert gate.reached.wait(PATIENCE)
    with pytest.raises(StoreError, match=r"may still be on disk.*such as an export.*erase again"):
        space.store.erase(context=SEVEN)
    gate.opened.set()
    export.result(PATIENCE)
    space.store.erase(context=SEVEN)
    assert not any(b"zqu" in file.read_bytes() for file in Path(store).parent.glob("store.db*"))


@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
def test_a_writer_gives_up_by_the_clock(open_space, store, monkeypatch):
    space, now, naps = open_space(notes_space()), [0], []
    space.check()

    def oversleep(seconds):
        naps.append(seconds)
        now[0] += 10

    with another_writer(store), monkeypatch.context() as patch:
        patch.setattr(time, "sleep", oversleep)
        patch.setattr(time, "monotonic", lambda: now[0])
        with pytest.raises(StoreError, match="60 seconds"):
            space.run("a")
    assert len(naps) == 6


def test_one_users_first_search_holds_up_no_other_user(open_space, gate, threads, monkeypatch):
    agent = "---\nmemory: {read: [common, notes], write: notes}\n---\n"
    files = {
        "memory/common.memory.md": "---\nscope: []\nshared: true\n---\n",
        "agents/b.agent.md": "---\nmemory: {write: common}\n---\n",
    }
    space, add = open_space(notes_space("scope: user", agent) | files), Index.add
    remember(space, "Tea for all.", agent="b")
    remember(space, "Slow tea.", context=SEVEN)
    remember(space, "Quick tea.", context=EIGHT)

    def add_slowly(index, text):
        if "Slow tea." in text:
            gate()
        return add(index, text)

    def search(user):
        with space.run("a", user) as run:
            return sorted(texts(run.recall("tea")))

    monkeypatch.setattr(Index, "add", add_slowly)
    slow = threads.submit(search, SEVEN)
    assert gate.reached.wait(PATIENCE)
    assert threads.submit(search, EIGHT).result(PATIENCE) == ["Quick tea.", "Tea for all."]
    gate.opened.set()
    assert slow.result(PATIENCE) == ["Slow tea.", "Tea for all."]


@pytest.mark.parametrize("slow_text", ["Seed.", "abc"])
def test_a_slow_model_holds_up_no_search_by_keyword(open_space, gate, threads, slow_text):
    class Slow(Letters):
        def embed(self, texts):
            if slow_text in texts:
                gate()
            return super().embed(texts)

    space = open_space(notes_space(), embedder=Slow())
    remember(space, "abc")
    slow = threads.submit(space.run("a").recall, "a", mode="semantic")
    assert gate.reached.wait(PATIENCE)
    remember(space, "zzz seed")
    hits = threads.submit(space.run("a").recall, "seed", mode="keyword").result(PATIENCE)
    assert {"Seed.", "zzz seed"} <= set(texts(hits))
    gate.opened.set()
    assert texts(slow.result(PATIENCE)) == ["abc"]


@pytest.mark.postgres
@pytest.mark.parametrize("store", ["postgres"], indirect=True)
def test_saving_vectors_waits_for_no_writer_and_so_cannot_deadlock(open_space, store, threads):
    space = open_space(notes_space(), embedder=Letters())
    free, taken = (remember(space, text).entry.id for text in ("abc", "xyz"))
    with (
        space.run("a") as run,
        closing(database_at(store, None)) as database,
        database.write() as tx,
    ):
        tx.run("SELECT 1 FROM entries WHERE id = ? FOR UPDATE", (taken,))
        hits = threads.submit(run.recall, "x", mode="hybrid").result(PATIENCE)
        assert hits[0].id == taken
        assert tx.run("SELECT entry FROM vectors WHERE entry <> ''") == [(free,)]


def test_waiting_runs_leave_the_loops_own_threads_free(open_space, gate):
    space = open_space(notes_space())

    async def main():
        runs = [asyncio.ensure_future(space.arun("a", on_event=gate)) for _ in range(50)]
        await asyncio.sleep(0.2)
        for run in runs[:45]:
            run.cancel()
        try:
            lookup = asyncio.get_running_loop().getaddrinfo("127.0.0.1", 80)
            assert await asyncio.wait_for(lookup, PATIENCE)
        finally:
            gate.opened.set()
        for run in runs[45:]:
            await (await run).close()

    asyncio.run(main())
    statuses = [run.status for run in space.traces.runs(limit=100)]
    assert sorted(statuses) == ["cancelled"] * 45 + ["ok"] * 5
