"""PostgreSQL as it is really run: behind a pooler, under a publication, from other tools' URLs."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from spacekit import Space, StoreError
from spacekit.store import schema
from spacekit.store.drivers import postgres as driver
from spacekit.store.drivers.location import database_at
from tests.pgbouncer import Pooler
from tests.runtime.recall.test_semantic import Letters
from tests.support import SEVEN, notes_space, prompt_of, remember, shown, texts, write_files


@pytest.fixture(autouse=True)
def files(root):
    write_files(root, notes_space("scope: user"))


def test_nothing_leaks_to_the_next_client_of_a_pooler(root, postgres):
    state = (
        "SELECT name, setting FROM pg_settings WHERE name <> 'application_name' "
        "UNION ALL SELECT 'prepared', name FROM pg_prepared_statements "
        "UNION ALL SELECT 'lock', mode FROM pg_locks WHERE locktype = 'advisory' ORDER BY 1"
    )
    with Pooler(postgres, 1) as pooler:
        before = pooler.sql(state)
        store = pooler.through(postgres.new_store())
        with Space.open(root, store) as space:
            remember(space, "Fact.", context=SEVEN)
            assert pooler.sql(state) == before
            with closing(database_at(store, None)) as database, database.write() as tx:
                assert tx.run("SHOW lock_timeout") + tx.run("SHOW synchronous_commit") == [
                    ("1min",),
                    ("on",),
                ]


def test_stores_that_share_a_poolers_connections_stay_apart(root, postgres):
    stores = [postgres.new_store() for _ in range(3)]
    with Pooler(postgres, 2) as pooler, ExitStack() as stack, ThreadPoolExecutor(6) as threads:
        spaces = [stack.enter_context(Space.open(root, pooler.through(url))) for url in stores]

        def work(number):
            space, user = spaces[number % 3], {"user": number}
            remember(space, f"Of store {number % 3}.", context=user)
            assert shown(prompt_of(space, context=user)) == [f"Of store {number % 3}."]
            if number % 2:
                assert space.store.erase(context=user)["entries"] == 1

        list(threads.map(work, range(60)))
    for number, url in enumerate(stores):
        with Space.open(root, url) as direct:
            assert texts(direct.store.entries()) == [f"Of store {number}."] * 10


@pytest.mark.parametrize("made", ["before", "after"])
def test_a_store_works_under_a_publication_of_all_tables(root, postgres, monkeypatch, made):
    postgres.sql(f"CREATE DATABASE made_{made}")
    url = postgres.url(f"made_{made}")
    if made == "before":
        with monkeypatch.context() as patch, closing(database_at(url, None)) as database:
            patch.setattr(schema, "MIGRATIONS", schema.MIGRATIONS[:1])
            with database.read():
                pass
    postgres.sql("CREATE PUBLICATION everything FOR ALL TABLES", f"made_{made}")
    with Space.open(root, url, embedder=Letters()) as space:
        with space.run("a", SEVEN, session="chat") as run:
            run.remember("abc")
            assert run.recall("a", mode="semantic")
        assert space.store.erase(context=SEVEN)["entries"] == 1
        assert space.store.erase(everything=True)["runs"] == 1


def test_the_url_of_sqlalchemy_is_taken(root, postgres):
    url = postgres.new_store()
    with Space.open(root, url.replace("postgresql", "postgresql+psycopg")) as space:
        remember(space, "Fact.", context=SEVEN)
    with Space.open(root, url) as space:
        assert texts(space.store.entries()) == ["Fact."]


@pytest.mark.parametrize(
    ("query", "says"),
    [("sslmod=require", "'sslmod'. Did you mean 'sslmode'"), ("pgbouncer=true", "'pgbouncer'")],
)
def test_an_unknown_parameter_is_named(query, says):
    with pytest.raises(StoreError, match=says):
        Space.open_store(f"postgresql://127.0.0.1/db?schema=a&{query}")


def test_the_rest_of_a_password_is_not_named_as_a_parameter():
    with pytest.raises(StoreError) as caught:
        Space.open_store("postgresql://127.0.0.1/db?password=first&rest=more")
    assert "rest" not in str(caught.value)


def test_the_time_to_connect_comes_from_the_url_or_else_the_environment(monkeypatch):
    def timeout(query=""):
        return driver.parse_url(f"postgresql://127.0.0.1/db{query}")[0]["connect_timeout"]

    monkeypatch.delenv("PGCONNECT_TIMEOUT", raising=False)
    assert timeout() == "4"
    monkeypatch.setenv("PGCONNECT_TIMEOUT", "30")
    assert (timeout(), timeout("?connect_timeout=9")) == ("30", "9")
