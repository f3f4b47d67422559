"""A failing disk or server gives a clear error, and loses nothing."""

import multiprocessing
import os
import resource
import socket
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import pytest

from spacekit import Space, StoreError
from tests.postgres import unprivileged
from tests.support import cli, notes_space, prompt_of, remember, shown, write_files


@pytest.fixture(autouse=True)
def files(root):
    write_files(root, notes_space())


def in_a_child(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def assert_holds(root, store, texts):
    """The store has exactly these entries, and an event for each."""
    with Space.open(root, store) as space:
        assert sorted(entry.text for entry in space.store.entries(limit=10_000)) == sorted(texts)
        runs = space.traces.runs(limit=10_000)
        events = [event for run in runs for event in space.traces.events(run.id)]
        traced = [event["text"] for event in events if event["type"] == "memory.remembered"]
        assert sorted(traced) == sorted(texts)


def fill_the_disk(root, store):
    kept, limits = [], resource.getrlimit(resource.RLIMIT_FSIZE)
    with Space.open(root, store) as space, space.run("a") as run:
        resource.setrlimit(resource.RLIMIT_FSIZE, (600_000, limits[1]))
        with pytest.raises(StoreError, match=r"Cannot use the store .*store\.db.* space"):
            for number in range(1000):
                kept.append(run.remember(f"Fact {number}." + " More." * 100).entry.text)
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        return [*kept, run.remember("There is room again.").entry.text]


def test_a_full_disk(root, tmp_path):
    kept = in_a_child(fill_the_disk, root, tmp_path / "store.db")
    assert len(kept) > 1
    assert_holds(root, tmp_path / "store.db", kept)


def test_a_server_that_reports_a_full_disk(root, postgres, caplog):
    store = postgres.new_store()
    name = store.rpartition("=")[2]
    with Space.open(root, store) as space, space.run("a") as run:
        run.remember("Before.")
        postgres.sql(
            f"CREATE FUNCTION {name}.refuse() RETURNS trigger LANGUAGE plpgsql "
            "AS 'BEGIN RAISE disk_full; END'; "
            f"CREATE TRIGGER t BEFORE INSERT ON {name}.events EXECUTE FUNCTION {name}.refuse()"
        )
        with pytest.raises(StoreError, match="Free some disk space"):
            run.remember_many([f"Refused {number}." for number in range(50)])
        postgres.sql(f"DROP TRIGGER t ON {name}.events")
        run.remember("After.")
    assert_holds(root, store, ["Before.", "After."])
    assert not caplog.records


def write_without_rights(root):
    with Space.open(root, ":memory:") as space:  # Import while the code can still be read.
        remember(space, "Fact.")
    if owner := unprivileged():
        os.setgid(owner["group"])
        os.setuid(owner["user"])
    for store in (None, root / "store.db", root / "new.db"):
        with Space.open(root, store) as space, pytest.raises(StoreError, match="are writable"):
            remember(space, "Refused.")


def test_a_read_only_folder():
    with tempfile.TemporaryDirectory() as folder:  # Other users cannot enter `tmp_path`.
        root = write_files(Path(folder), notes_space())
        with Space.open(root, root / "store.db") as space:
            remember(space, "Before.")
        (root / "store.db").chmod(0o666)
        root.chmod(0o555)
        in_a_child(write_without_rights, root)
        root.chmod(0o755)
        assert_holds(root, root / "store.db", ["Before."])


def test_a_file_that_is_no_database(root):
    path = root / "memory/notes.memory.md"
    before = path.read_bytes()
    done = cli("remember", "a", "Fact.", "--store", path, cwd=root, code=1)
    assert "not a database" in done.stderr
    assert path.read_bytes() == before


def test_a_restart_in_mid_run(root, postgres, caplog):
    store = postgres.new_store()
    with Space.open(root, store) as space, space.run("a") as run:
        run.remember("Before.")
        postgres.stop()
        try:
            for _ in range(2):
                started = time.monotonic()
                with pytest.raises(StoreError, match=r"Connection refused.*server is running"):
                    run.remember("Refused.")
                assert time.monotonic() - started < 3
        finally:
            postgres.start()
        run.remember("After.")
    assert_holds(root, store, ["Before.", "After."])
    assert not caplog.records


def test_a_restart_between_calls_goes_unnoticed(root, postgres):
    with Space.open(root, postgres.new_store()) as space:
        with ThreadPoolExecutor(4) as pool:  # Leave several connections in the pool.
            list(pool.map(lambda _: remember(space, "Fact."), range(20)))
        postgres.stop()
        postgres.start()
        assert shown(prompt_of(space)) == ["Fact."]


def test_a_restart_under_load(root, postgres):
    store, kept = postgres.new_store(), []

    def write_until_it_fails(run):
        with pytest.raises(StoreError, match="Cannot use the store"):
            for number in range(2000):
                kept.append(run.remember(text := f"Fact {number} of {run.id}.").entry.text)
        return text

    with Space.open(root, store) as space, ThreadPoolExecutor(4) as pool:
        runs = [space.run("a") for _ in range(4)]
        jobs = [pool.submit(write_until_it_fails, run) for run in runs]
        while len(kept) < 40 and not any(job.done() for job in jobs):
            time.sleep(0.01)
        postgres.stop()
        try:
            in_doubt = [job.result() for job in jobs]
        finally:
            postgres.start()
        stored = {entry.text for entry in space.store.entries(limit=10_000)}
        assert set(kept) <= stored <= {*kept, *in_doubt}
        for run in runs:
            run.close()
    assert_holds(root, store, stored)


@pytest.mark.server
def test_a_server_that_never_answers(root):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        store = f"postgresql://tester@127.0.0.1:{silent.getsockname()[1]}/db"
        started = time.monotonic()
        with Space.open(root, store) as space, pytest.raises(StoreError, match="timeout expired"):
            space.run("a")
        assert time.monotonic() - started < 8
