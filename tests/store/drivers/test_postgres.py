"""What is particular to the PostgreSQL store."""

import logging
import signal
import subprocess
import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from spacekit import Space, SpacekitError, StoreError
from spacekit.store.drivers.location import database_at
from spacekit.store.drivers.postgres import Pipeline
from tests.support import cli, notes_space, prompt_of, random_text, remember, shown, write_files

SECRET = random_text(16)


@pytest.fixture(autouse=True)
def files(root):
    write_files(root, notes_space())


@pytest.fixture
def store(postgres):
    return postgres.new_store()


@pytest.fixture
def database(store):
    with closing(database_at(store, None)) as database:
        yield database


def schema_of(store):
    return store.rpartition("=")[2]


def test_only_placeholders_and_instr_are_translated(database):
    with database.read() as tx:
        rows = tx.run("SELECT '100%s? instr(''?', 7 % ?, instr(?, ?)", (4, "a%?", "?"))
        assert rows == [("100%s? instr('?", 3, 3)]
        assert type(tx.run("SELECT sum(CAST(1 AS BIGINT))")[0][0]) is int


def test_transactions_do_not_take_the_defaults_of_the_server(database):
    names = ("transaction_isolation", "transaction_read_only", "synchronous_commit")
    show = "SELECT " + ", ".join(["current_setting(?)"] * 3)
    with database.write() as tx:
        assert tx.run(show, names) == [("read committed", "off", "on")]
    with database.read() as tx:
        assert tx.run(show, names) == [("repeatable read", "on", "on")]


def test_a_read_stands_still_and_holds_up_no_writer(database, open_space):
    with database.read() as tx:
        assert tx.run("SELECT count(*) FROM entries") == [(0,)]
        remember(open_space(), "Fact.")
        assert tx.run("SELECT count(*) FROM entries") == [(0,)]


def test_a_failed_batch_is_undone_quietly(database, caplog):
    rows = [("session", 0, "Private.")] * 5000
    with pytest.raises(StoreError, match="duplicate key") as caught, database.write() as tx:
        tx.many("INSERT INTO messages (session, seq, body) VALUES (?, ?, ?)", rows)
    assert "session" not in str(caught.value)
    assert not caplog.records
    with database.read() as tx:
        assert tx.run("SELECT * FROM messages") == []


def test_text_sorts_by_bytes_in_any_locale(database, store):
    with database.read() as tx:
        assert tx.run(
            "SELECT DISTINCT collation_name FROM information_schema.columns "
            "WHERE table_schema = ? AND data_type = 'text'",
            (schema_of(store),),
        ) == [("C",)]


def test_a_writer_waits_only_for_its_own_overlay(database, open_space):
    space = open_space(notes_space("scope: user"))
    remember(space, "First.", context={"user": "1"})
    with ThreadPoolExecutor(2) as pool:
        with database.write() as tx:
            assert tx.run("SELECT id FROM overlays" + tx.for_update)
            same = pool.submit(remember, space, "Same.", context={"user": "1"})
            other = pool.submit(remember, space, "Other.", context={"user": "2"})
            assert other.result(10).outcome == "added"
            assert not same.done()
        assert same.result(10).outcome == "added"


def test_the_tables_of_an_application_are_left_alone(root, postgres):
    postgres.sql("CREATE DATABASE application")
    postgres.sql("CREATE TABLE events AS SELECT 1", "application")
    url = postgres.url("application")
    with Space.open(root, url) as space:
        remember(space, "Fact.")
    refused = pytest.raises(StoreError, match="another program's tables")
    with Space.open(root, f"{url}?schema=public") as space, refused:
        space.check()
    assert postgres.sql("SELECT text FROM spacekit.entries", "application") == [("Fact.",)]
    assert postgres.sql("SELECT * FROM events", "application") == [(1,)]


def test_a_role_needs_only_a_schema_of_its_own(root, postgres, store):
    postgres.sql(f"CREATE ROLE modest LOGIN PASSWORD '{postgres.password}'")
    with Space.open(root, store.replace("tester", "modest")) as space:
        with pytest.raises(StoreError, match=r"permission denied.*schema's owner"):
            space.check()
        postgres.sql(f"CREATE SCHEMA {schema_of(store)} AUTHORIZATION modest")
        assert remember(space, "Fact.").outcome == "added"


def test_a_newer_store_is_refused_untouched(open_space, postgres, store):
    remember(open_space(), "Fact.")
    name = schema_of(store)
    postgres.sql(f"UPDATE {name}.spacekit_version SET version = 99")
    with pytest.raises(StoreError, match="newer release"):
        open_space().run("a")
    state = f"SELECT version, (SELECT count(*) FROM {name}.runs) FROM {name}.spacekit_version"
    assert postgres.sql(state) == [(99, 1)]


def test_a_database_that_is_not_utf8_is_refused(root, postgres):
    postgres.sql("CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0")
    with Space.open(root, postgres.url("latin")) as space, pytest.raises(StoreError, match="UTF8"):
        space.check()


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://tester:{secret}@{server}/postgres",
        "postgres://tester@{server}/postgres?password={secret}",
        "postgresql://tester:{secret}@{server}/postgres?sslmode=nonsense",
        "postgresql://tester:{secret}@{server}/postgres?nonsense=1",
        'postgresql://tester:{secret}@{server}/postgres?schema=a"b',
        "postgresql://tester:{secret}%zz@{server}/postgres",
        "postgresql://tester:{secret}%ff@{server}/postgres",
        "postgresql://tester:{secret}\udcff@{server}/postgres",
        "postgresql://tester:1/{secret}@{server}/postgres",
        "postgresql://tester:1?{secret}@{server}/postgres",
        "postgresql://tester:a@{secret}@{server}/postgres",
        "postgresql://tester:{secret}@[{server}/postgres",
        "postgresql://tester:{secret}/postgres",
        "postgresql://tester@{server}/postgres&password={secret}",
        "postgresql://tester@{server}/postgres?password=a&{secret}",
        "postgresql://tester@{server}/postgres?sslmode=disable?password={secret}",
        "postgresql+psycopg://tester:{secret}@{server}/postgres",
        " postgresql://tester:{secret}@{server}/postgres",
        "postgresql:/tester:{secret}@{server}/postgres",
        "tester:{secret}@{server}/postgres",
        "host=127.0.0.1 password={secret}",
    ],
)
def test_a_password_is_never_shown(root, postgres, caplog, url):
    for logger in ("psycopg", "psycopg.pool", "spacekit"):
        caplog.set_level(logging.DEBUG, logger)
    url = url.format(secret=SECRET, server=f"127.0.0.1:{postgres.port}")
    with pytest.raises(StoreError) as caught, Space.open(root, url) as space:
        space.run("a")
    error = caught.value
    assert error.__context__ is None
    assert SECRET not in f"{error!r} {traceback.format_exception(error)} {caplog.text}"


def test_the_command_gives_the_real_reason_and_nothing_else(root, postgres, store):
    assert cli("prompt", "a", "--store", store, cwd=root).stderr == ""
    done = cli("prompt", "a", "--store", store.replace(postgres.password, SECRET), cwd=root, code=1)
    assert done.stderr.count("password authentication failed") == 1
    assert f"postgresql://tester@127.0.0.1:{postgres.port}/postgres" in done.stderr
    assert SECRET not in done.stderr


def test_the_pool_is_lazy_and_leaves_no_threads(open_space):
    before = set(threading.enumerate())
    space = open_space()
    assert set(threading.enumerate()) <= before
    remember(space, "Fact.")
    started = set(threading.enumerate()) - before
    space.close()
    for thread in started:
        thread.join(5)
    assert started and not any(thread.is_alive() for thread in started)


def test_a_program_that_never_closes_exits_quietly(open_space, root, store):
    program = (
        "import sys, spacekit; s = spacekit.Space.open(*sys.argv[1:]); s.run('a').remember('A')"
    )
    command = [sys.executable, "-X", "dev", "-c", program, root, store]
    done = subprocess.run(command, capture_output=True, timeout=30)
    assert (done.returncode, done.stderr) == (0, b"")
    assert shown(prompt_of(open_space())) == ["A"]


def test_a_missing_extra_says_how_to_install_it(root, store, monkeypatch):
    monkeypatch.delitem(sys.modules, "spacekit.store.drivers.postgres", raising=False)
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(SpacekitError, match=r'pip install "\.\[postgres\]"'):
        Space.open(root, store)


def test_a_write_takes_three_round_trips(open_space, monkeypatch):
    trips, exchange = [], Pipeline.rows_of
    with open_space().run("a") as run:
        run.remember("First.", "k")
        monkeypatch.setattr(Pipeline, "rows_of", lambda *all: trips.append(all) or exchange(*all))
        assert [run.remember("Next.", key).outcome for key in ("k", None)] == ["replaced", "added"]
        assert len(trips) == 6


def test_a_statement_that_followed_a_failed_one_works_later(database):
    insert = "INSERT INTO messages (session, seq, body) VALUES ('s', ?, 'text')"
    with pytest.raises(StoreError, match="division by zero"), database.write() as tx:
        tx.send("SELECT 1 / ?", (0,))
        tx.send(insert, (1,))
    with database.write() as tx:
        tx.many(insert, [(number,) for number in range(1000)])
        assert tx.run("SELECT count(*) FROM messages") == [(1000,)]


def test_held_back_statements_go_with_their_transaction(database):
    with pytest.raises(KeyError), database.write() as tx:
        tx.run("SELECT 1")
        tx.send("INSERT INTO messages (session, seq, body) VALUES ('s', ?, 'text')", (1,))
        raise KeyError
    with database.write() as tx:
        assert tx.run("SELECT * FROM messages") == []


def test_a_batch_larger_than_the_sockets_buffers_does_not_stall(database):
    with database.read() as tx:
        tx.many("SELECT ?", [("x" * 200_000,)] * 150)
        assert tx.run("SELECT length(?)", ("x" * 200_000,)) == [(200_000,)]


def test_ctrl_c_ends_a_wait_for_a_lock_and_the_run_goes_on(database, open_space):
    with open_space().run("a") as run:
        run.remember("Before.")
        with database.write() as tx, pytest.raises(KeyboardInterrupt):
            tx.run("SELECT id FROM overlays" + tx.for_update)
            threading.Timer(0.5, signal.raise_signal, [signal.SIGINT]).start()
            run.remember("Interrupted.")
        run.remember("After.")
    assert shown(prompt_of(open_space())) == ["Before.", "After."]


def test_a_write_that_a_time_limit_ends_is_not_committed_later(database, open_space, store):
    def give_up(*_):
        raise TimeoutError

    before, space = signal.signal(signal.SIGALRM, give_up), open_space()
    try:
        with space.run("a") as run, database.write() as tx, pytest.raises(TimeoutError):
            tx.run(f"LOCK TABLE {schema_of(store)}.events IN EXCLUSIVE MODE")
            signal.setitimer(signal.ITIMER_REAL, 0.5)
            run.remember("Too late.")
    finally:
        signal.signal(signal.SIGALRM, before)
    assert space.traces.summary(run.id).status == "ok"
    assert remember(space, "Too late.").outcome == "added"


def test_failures_leave_no_prepared_statements_behind(database):
    counts = []
    for _ in range(3):
        with pytest.raises(StoreError, match="division by zero"), database.read() as tx:
            counts += tx.run("SELECT count(*) FROM pg_prepared_statements")
            tx.send("SELECT ?", ("before",))
            tx.run("SELECT 1 / ?", (0,))
    assert counts[1] == counts[2]


def test_a_value_that_cannot_be_sent_is_not_taken_for_a_dead_server(database):
    with pytest.raises(StoreError, match=r"NUL.*Nothing was changed"), database.read() as tx:
        tx.run("SELECT ?", ("\0",))


def test_a_deadlock_fails_one_writer_quietly(database, caplog):
    both_hold_one = threading.Barrier(2)

    def lock_both(first, second):
        with database.write() as tx:
            tx.lock([first])
            tx.run("SELECT 1")
            both_hold_one.wait(10)
            tx.lock([second])

    with ThreadPoolExecutor(2) as pool:
        jobs = [pool.submit(lock_both, 1, 2), pool.submit(lock_both, 2, 1)]
    [error] = filter(None, (job.exception() for job in jobs))
    assert "deadlock detected. Nothing was changed. Try again." in str(error)
    assert not caplog.records


def test_a_time_limit_ends_a_wait_while_a_large_batch_is_still_being_sent(database, caplog):
    def give_up(*_):
        raise TimeoutError

    before = signal.signal(signal.SIGALRM, give_up)
    try:
        with database.write() as first:
            first.lock([1])
            first.run("SELECT 1")
            with pytest.raises(TimeoutError), database.write() as second:
                second.lock([1])
                signal.setitimer(signal.ITIMER_REAL, 0.5)
                second.run("SELECT length(?)", ("x" * 30_000_000,))
    finally:
        signal.signal(signal.SIGALRM, before)
    assert not caplog.records
    with database.read() as tx:
        assert tx.run("SELECT 1") == [(1,)]
