"""Every store and export that a release has written must keep opening."""

import shutil

import pytest

from spacekit import Space
from spacekit.runtime.backup.export_format import TABLES, VERSION
from spacekit.store.schema import MIGRATIONS
from tests.stocked import ANN, FILES, exported, records
from tests.support import REPOSITORY, prompt_of, remember, shown, write_files

FIXTURES = REPOSITORY / "tests/fixtures"


def check(space, fixture):
    [run] = space.traces.runs(session="Chat 1")
    replay = space.traces.replay(run.id)
    assert replay.complete
    assert replay.prompt == fixture.with_suffix(".prompt.txt").read_text(encoding="utf-8")
    assert shown(prompt_of(space, context=ANN)) == ["Opens at 9.", "Drinks green tea."]
    assert remember(space, "Opens at 10.", "hours", context=ANN).outcome == "replaced"
    assert [notebook.label for notebook in space.notebooks.list()] == ["Move"]
    assert len({record["record"] for record in records(exported(space))}) == len(TABLES)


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
