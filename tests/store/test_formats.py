"""Every store and export that a release has written must keep opening."""

import json
import shutil
from contextlib import closing

import apsw
import pytest

from spacekit import Space, StoreError
from spacekit.admin.transfer.export_format import TABLES, VERSION
from spacekit.store import schema
from spacekit.store.database import insert_into
from spacekit.store.drivers.location import database_at
from spacekit.store.schema import MIGRATIONS
from tests.stocked import ANN, FILES, exported, records
from tests.support import (
    REPOSITORY,
    index_is_true,
    json_lines,
    prompt_of,
    remember,
    shown,
    write_files,
)

FIXTURES = REPOSITORY / "tests/fixtures"


def check(space, fixture):
    [run] = space.traces.runs(session="Chat 1")
    replay = space.traces.replay(run.id)
    assert replay.complete
    assert replay.prompt == fixture.with_suffix(".prompt.txt").read_text(encoding="utf-8")
    assert shown(prompt_of(space, context=ANN)) == ["Opens at 9.", "Drinks green tea."]
    assert remember(space, "Opens at 10.", "hours", context=ANN).outcome == "replaced"
    assert [notebook.label for notebook in space.notebooks.list()] == ["Move"]
    assert remember(space, "Opens at 6.", context=ANN, review=True).outcome == "held"
    kinds = {record["record"] for record in records(exported(space))}
    assert len(kinds - {"erasure", "forgotten"}) == len(TABLES)
    assert index_is_true(space) and space.store.overlays(unclaimed=True) == []
    assert len(space.store.entries(context=ANN)) == 3
    space.store.erase(context=ANN)
    assert '"ann"' not in exported(space)


@pytest.mark.parametrize("version", range(1, len(MIGRATIONS) + 1))
def test_a_store_of_each_version_opens(version, root, tmp_path, clock):
    fixture = FIXTURES / f"store-v{version}.db"
    clock.advance(days=2)
    copy = shutil.copyfile(fixture, tmp_path / "old.db")
    with Space.open(write_files(root, FILES), copy, clock=clock) as space:
        check(space, fixture)


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_an_export_of_each_version_imports(version, open_space, clock):
    fixture, space = FIXTURES / f"export-v{version}.jsonl", open_space(FILES)
    clock.advance(days=2)
    text = fixture.read_text(encoding="utf-8")
    space.store.import_(text.splitlines())
    if version == VERSION:
        assert records(exported(space)) == records(text)
    check(space, fixture)


@pytest.fixture
def release_1(store, tmp_path, monkeypatch):
    """A connection of schema 1 to the test's store, which has the rows of that version's file."""
    copy = shutil.copyfile(FIXTURES / "store-v1.db", tmp_path / "rows.db")
    with closing(database_at(store, None)) as database, closing(apsw.Connection(str(copy))) as old:
        with monkeypatch.context() as patch:
            patch.setattr(schema, "MIGRATIONS", MIGRATIONS[:1])
            with database.write() as tx:
                for (table,) in old.execute("SELECT name FROM sqlite_schema WHERE type = 'table'"):
                    info = old.execute(f"PRAGMA table_info({table})")
                    columns = [column[1] for column in info if column[1] != "n"]
                    rows = old.execute(f"SELECT {', '.join(columns)} FROM {table}")
                    tx.many(insert_into(table, columns), rows)
        yield database


def with_fields_of_version_3(released):
    added = {"entry": ["retention_days"], "history": ["retention_days", "due"]}
    added |= dict.fromkeys(["proposal", "notebook", "event"], ("due",))
    flagged = {kind: {"key_is_id": False} for kind in ("entry", "history", "proposal")}
    return [
        record | dict.fromkeys(added.get(record["record"], ())) | flagged.get(record["record"], {})
        for record in released
    ]


def test_schema_1_migrates_whole_on_each_store(release_1, open_space, clock):
    space = open_space(FILES)
    released = records((FIXTURES / "export-v1.jsonl").read_text(encoding="utf-8"))
    for record in released:
        if record["record"] in ("entry", "history"):
            record |= dict.fromkeys(["own_key", "own_metadata", "pinned"], False)
            record |= {"stated": record["written"], "metadata": None, "merged_from": None}
            record |= {"approval": None}
    assert records(exported(space)) == with_fields_of_version_3(released)
    clock.advance(days=2)
    check(space, FIXTURES / "store-v1.db")


def test_schema_2_migrates_with_every_row_as_it_was(tmp_path):
    def rows(columns):
        with closing(apsw.Connection(str(copy))) as old:
            for table in sorted({*schema.TABLES} - {"forgotten", "erasures", "learners"}):
                names = [column[1] for column in old.execute(f"PRAGMA table_info({table})")]
                listed = ", ".join(columns.setdefault(table, names))
                yield old.execute(f"SELECT {listed} FROM {table}").fetchall()

    copy, columns = shutil.copyfile(FIXTURES / "store-v2.db", tmp_path / "old.db"), {}
    before = list(rows(columns))
    with Space.open_store(copy) as space:
        assert space.store.entries()
    assert list(rows(columns)) == before


def test_export_2_imports_whole(open_space):
    released = (FIXTURES / "export-v2.jsonl").read_text(encoding="utf-8")
    (space := open_space(FILES)).store.import_(released.splitlines())
    assert records(exported(space)) == with_fields_of_version_3(records(released))


def test_an_entry_of_version_2_keeps_a_retention_that_was_its_own(open_space, clock):
    space = open_space(FILES)
    with space.run("a", ANN) as run:
        run.remember_many([{"text": "Is away.", "retention_days": 7}, "Likes tea."])
        clock.advance(seconds=3600)
        run.remember_many({"text": text, "retention_days": 5} for text in ("Is away", "Likes tea"))
    lines = json_lines(exported(space))
    lines[0]["version"] = 2
    for line in lines:
        line.pop("retention_days", None)
        line.pop("key_is_id", None)
    space.store.erase(everything=True)
    space.store.import_(map(json.dumps, lines), ignore_erasures=True)
    clock.advance(days=1)
    assert space.store.compact("notes").after == 2
    again = [remember(space, text, context=ANN).entry for text in ("Is away", "Likes tea")]
    assert [(one.retention_days, (one.expires - one.time).days) for one in again] == [
        *((7, 7), (None, 90))
    ]


def test_a_key_of_version_2_that_is_a_uuid_is_an_id(tmp_path, open_space, store):
    uuid = "0b7e5d5c-6f0e-4c5e-9c1a-3a1f7d1e2b44"
    copy = shutil.copyfile(FIXTURES / "store-v2.db", tmp_path / "old.db")
    with closing(apsw.Connection(str(copy))) as old:
        old.execute("UPDATE entries SET key = ? WHERE key = 'hours'", (uuid,))
        its_overlays = "SELECT overlay FROM entries WHERE key = ?"
        grown = f"UPDATE overlays SET characters = characters + 31 WHERE id IN ({its_overlays})"
        old.execute(grown, (uuid,))
    released = (FIXTURES / "export-v2.jsonl").read_text().replace('"hours"', f'"{uuid}"')
    (imported := open_space(FILES)).store.import_(released.splitlines())
    with Space.open_store(copy) as migrated:
        for space, location in (migrated, copy), (imported, store):
            entries = [one for one in records(exported(space)) if one["record"] == "entry"]
            assert {one["key"] for one in entries if one["key_is_id"]} == {uuid}
            with closing(database_at(location, None)) as database, database.read() as tx:
                live = "overlay = o.id AND (expires IS NULL OR expires > counted_at)"
                length = "length(text) + coalesce(length(nullif(key, ?)), 0)"
                sql = f"SELECT coalesce(sum({length}), 0) FROM entries WHERE {live}"
                assert not tx.run(f"SELECT 1 FROM overlays o WHERE characters <> ({sql})", (uuid,))


LEFT_BY_ERASURE = {"notebook": "zqu0notebook", "warnings": ["The input 'zqu' is not declared."]}


def test_the_migration_completes_earlier_erasures(release_1, open_space):
    with release_1.write() as tx:
        starts = tx.run("SELECT run, data FROM events WHERE type = 'run.started' LIMIT 2")
        for run, data in starts:
            left = json.dumps(json.loads(data) | LEFT_BY_ERASURE)
            tx.run("UPDATE events SET data = ? WHERE run = ? AND seq = 1", (left, run))
        tx.run("UPDATE runs SET context = '{}', erased = 1 WHERE id = ?", starts[0][:1])
    holding = [r["run"] for r in records(exported(open_space(FILES))) if "zqu" in str(r)]
    assert holding == [starts[1][0]]


def test_an_import_completes_earlier_erasures(open_space):
    lines = json_lines((FIXTURES / "export-v1.jsonl").read_text(encoding="utf-8"))
    starts = [line for line in lines if line.get("type") == "run.started"][:2]
    for start in starts:
        start["data"] |= LEFT_BY_ERASURE
    next(r for r in lines if r.get("id") == starts[0]["run"]).update(context={}, erased=True)
    space = open_space(FILES)
    space.store.import_(map(json.dumps, lines))
    assert [r["run"] for r in records(exported(space)) if "zqu" in str(r)] == [starts[1]["run"]]


def test_a_process_of_schema_1_cannot_write_past_the_migration(release_1, open_space):
    open_space(FILES).check()
    columns = ("run", "seq", "type", "time", "data", "refs")
    with pytest.raises(StoreError, match="packed"), release_1.write() as tx:
        tx.run(insert_into("events", columns), ("r", 1, "run.finished", 0, "{}", None))
