"""What is particular to the SQLite store."""

import random
import shutil
import stat
from contextlib import closing

import apsw
import pytest

from spacekit import Space, StoreError
from spacekit.store import schema
from spacekit.store.drivers.location import database_at
from tests.support import (
    REPOSITORY,
    commit_all,
    git,
    notes_space,
    prompt_of,
    remember,
    shown,
    write_files,
)


@pytest.fixture(autouse=True)
def files(root):
    write_files(root, notes_space())


def sql(path, statement):
    with closing(apsw.Connection(str(path))) as connection:
        return connection.execute(statement).fetchall()


@pytest.mark.parametrize("in_git", [False, True])
def test_the_default_store_is_private_and_never_tracked(root, in_git):
    if in_git:
        commit_all(root)
    store = root / (".git/spacekit/store.db" if in_git else ".spacekit/store.db")
    with Space.open(root) as space:
        assert not store.parent.exists()
        remember(space, "Fact.")
        git(root, "init", "-q")
        assert ".spacekit" not in git(root, "status", "--porcelain")
    assert stat.S_IMODE(store.parent.stat().st_mode) == 0o700
    assert stat.S_IMODE(store.stat().st_mode) == 0o600
    assert sql(store, "PRAGMA journal_mode") == [("wal",)]


def test_the_memory_store_keeps_nothing(root):
    with Space.open(root, ":memory:") as space:
        remember(space, "Fact.")
        assert shown(prompt_of(space)) == ["Fact."]
    with Space.open(root, ":memory:") as space:
        assert shown(prompt_of(space)) == []
    assert not (root / ".spacekit").exists()


@pytest.mark.parametrize("says", ["newer release", "another program", "not a database"])
def test_a_store_that_is_not_ours_is_refused_untouched(root, tmp_path, says):
    path = tmp_path / "store.db"
    if says == "newer release":
        with Space.open(root, path) as space:
            remember(space, "Fact.")
        sql(path, "PRAGMA user_version = 99")
    elif says == "another program":
        sql(path, "CREATE TABLE theirs (a)")
    else:
        path.write_text("Just some notes. " * 100)
    before = path.read_bytes()
    with Space.open(root, path) as space, pytest.raises(StoreError, match=says):
        space.run("a")
    assert path.read_bytes() == before


@pytest.mark.parametrize("path", ["missing/store.db", "space", "space/agents/a.agent.md/store.db"])
def test_an_unreachable_store_is_an_error(root, tmp_path, path):
    with Space.open(root, tmp_path / path) as space, pytest.raises(StoreError, match="Cannot use"):
        space.run("a")


def test_a_path_that_is_not_utf8_is_an_error(root, tmp_path):
    with pytest.raises(StoreError, match="not UTF-8"):
        Space.open(root, tmp_path / "caf\udce9.db").run("a")


def test_an_entry_and_its_event_commit_together(root, tmp_path):
    path = tmp_path / "store.db"
    with Space.open(root, path) as space, space.run("a") as run:
        sql(path, "CREATE TRIGGER t BEFORE INSERT ON events BEGIN SELECT raise(ABORT, 'no'); END")
        with pytest.raises(StoreError):
            run.remember("Lost.")
        sql(path, "DROP TRIGGER t")
        run.remember("Kept.")
        assert [entry.text for entry in space.store.entries()] == ["Kept."]
        assert space.traces.events() == run.events


def test_a_failed_migration_changes_nothing(root, store, monkeypatch):
    with Space.open(root, store) as space:
        remember(space, "Fact.")
    released = schema.MIGRATIONS
    monkeypatch.setattr(schema, "MIGRATIONS", [*released, "DELETE FROM entries; NOT SQL"])
    with Space.open(root, store) as space, pytest.raises(StoreError):
        space.run("a")
    monkeypatch.setattr(schema, "MIGRATIONS", [*released, "CREATE TABLE later (a INTEGER)"])
    with Space.open(root, store) as space:
        assert shown(prompt_of(space)) == ["Fact."]


def test_a_store_that_was_deleted_acknowledges_no_write(root):
    with Space.open(root) as space:
        run = space.run("a")
        shutil.rmtree(root / ".spacekit")
        with Space.open(root) as other:
            remember(other, "In the new store.")
            with pytest.raises(StoreError, match="deleted or replaced"):
                run.remember("Lost.")
        with pytest.raises(StoreError, match="Then restart"):
            space.run("a")
    with Space.open(root) as restarted:
        assert shown(prompt_of(restarted)) == ["In the new store."]


def test_commits_reach_the_platters_on_macos(root):
    with closing(database_at(None, root)) as database, database.write() as tx:
        assert tx.run("PRAGMA fullfsync") == [(1,)]


def stray_copies(path):
    """The bytes between each page's pointers and its rows, which no deletion ever zeroes."""
    data = path.read_bytes()
    for start in range(1024, len(data), 1024):
        page = data[start : start + 1024]
        if header := {2: 12, 5: 12, 10: 8, 13: 8}.get(page[0]):
            yield page[header + 2 * int.from_bytes(page[3:5]) : int.from_bytes(page[5:7])]


def test_this_sqlite_leaves_no_copy_of_a_row_that_it_moves(tmp_path):
    """Erasure relies on it. SQLite 3.54 leaves hundreds here."""
    path, chance = tmp_path / "plain.db", random.Random(0)
    with closing(apsw.Connection(str(path))) as connection:
        connection.execute("PRAGMA page_size = 1024; PRAGMA secure_delete = ON")
        with connection:
            connection.execute("CREATE TABLE t (id INTEGER PRIMARY KEY, text UNIQUE)")
            for number in range(30_000):
                text = f"{chance.random()}" + "zqu" * chance.choice([2, 3, 9, 60])
                connection.execute("REPLACE INTO t VALUES (?, ?)", (chance.randrange(5000), text))
                if number % 3:
                    connection.execute("DELETE FROM t WHERE id = ?", (chance.randrange(5000),))
    assert b"zqu" in path.read_bytes()
    assert not any(b"zqu" in unused for unused in stray_copies(path))


def test_the_migration_removes_the_stray_copies_of_an_earlier_sqlite(root, tmp_path):
    path = shutil.copyfile(REPOSITORY / "tests/fixtures/store-v1.db", tmp_path / "store.db")
    data = bytearray(path.read_bytes())
    for start in range(1024, len(data), 1024):
        rows_start = start + int.from_bytes(data[start + 5 : start + 7])
        pointers_end = start + 8 + 2 * int.from_bytes(data[start + 3 : start + 5])
        is_leaf = data[start] in (10, 13) and b"CREATE" not in data[start : start + 1024]
        if is_leaf and rows_start - pointers_end > 60:
            data[pointers_end + 30 : pointers_end + 33] = b"zqu"
    path.write_bytes(data)
    assert sum(b"zqu" in unused for unused in stray_copies(path)) > 20
    with Space.open(root, path) as space:
        space.store.erase(context={"user": "nobody"})
        assert not any(b"zqu" in file.read_bytes() for file in tmp_path.glob("store.db*"))
    assert sql(path, "PRAGMA integrity_check") == [("ok",)]


def test_an_erasure_writes_little_in_a_large_store(root, tmp_path):
    path = tmp_path / "store.db"
    with Space.open(write_files(root, notes_space("scope: []")), path) as space:
        space.run("a").remember_many(f"Fact {number}." for number in range(5000))
        remember(space, "Seven's.", context={"user": 7})
    before = path.read_bytes()
    with Space.open(root, path) as space:
        assert space.store.erase(context={"user": 7})["entries"] == 1
    after = path.read_bytes()
    pages = range(0, len(before), 1024)
    assert (
        sum(before[at : at + 1024] != after[at : at + 1024] for at in pages) < 50 < len(pages) / 20
    )
