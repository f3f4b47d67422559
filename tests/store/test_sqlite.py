"""What is particular to the SQLite store."""

import shutil
import stat
from contextlib import closing

import apsw
import pytest

from spacekit import Space, StoreError
from spacekit.store import schema
from tests.support import commit_all, git, notes_space, prompt_of, remember, shown, write_files


@pytest.fixture(autouse=True)
def files(root):
    write_files(root, notes_space())


def sql(path, statement):
    with closing(apsw.Connection(str(path))) as connection:
        return connection.execute(statement).fetchall()


def test_the_default_store_is_private_and_ignored_by_git(root):
    commit_all(root)
    with Space.open(root) as space:
        assert not (root / ".spacekit").exists()
        remember(space, "Fact.")
        assert git(root, "status", "--porcelain") == ""
    assert stat.S_IMODE((root / ".spacekit").stat().st_mode) == 0o700
    assert stat.S_IMODE((root / ".spacekit/store.db").stat().st_mode) == 0o600
    assert sql(root / ".spacekit/store.db", "PRAGMA journal_mode") == [("wal",)]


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
        assert shown(prompt_of(space)) == ["In the new store."]
