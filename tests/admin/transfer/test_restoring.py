"""`import --replace`, and what becomes of a store file that is swapped or damaged."""

import json
import os

import pytest

from spacekit import RefusedError, Space, StoreError
from tests.stocked import ANN, FILES, exported, records, stock
from tests.support import (
    cli,
    everything,
    index_is_true,
    prompt_of,
    remember,
    shown,
    texts,
    write_files,
)


def in_any_order(export):
    """Runs that began at one time are in the order of their arrival."""
    return sorted(map(json.dumps, records(export)))


def test_replacing_makes_an_instance_equal_to_the_copy_while_it_is_in_use(open_space, clock):
    space, server = open_space(FILES), open_space()
    stock(space, clock)
    backup, before = exported(space), shown(prompt_of(server, context=ANN))
    clock.advance(seconds=1)
    remember(server, "Opens at 11.", "hours", context=ANN, session="later")
    remember(server, "Of a newcomer.", context={"user": "new"})
    with server.run("a", ANN) as run:
        assert texts(run.recall("opens")) == ["Opens at 11."]
        space.store.import_(backup.splitlines(), replace=True)
        restored = [one for one in in_any_order(exported(space)) if run.id not in one]
        assert restored == in_any_order(backup) and index_is_true(space)
        assert texts(run.recall("opens")) == ["Opens at 9."]
    assert shown(prompt_of(server, context=ANN)) == before
    assert space.traces.summary(run.id).status == "ok"


def test_the_plan_counts_only_the_entries_that_would_come_back(open_space):
    space, plans = open_space(FILES), []
    remember(space, "Backed up.", context=ANN)
    backup = exported(space).splitlines()
    space.store.erase(everything=True)
    remember(space, "Since.", context=ANN)
    for ignore in (False, True):
        with pytest.raises(RefusedError):
            space.store.import_(backup, replace=True, ignore_erasures=ignore, approve=plans.append)
    assert [(*plan.replaced["default"], plan.left_out) for plan in plans] == [(1, 0, 1), (1, 1, 0)]


def test_the_copy_s_erasures_take_the_tokens_that_a_restore_keeps(open_space, root, clock):
    space = open_space(FILES)
    space.tokens.create("a", ANN)
    with Space.open(root, ":memory:", clock=clock) as other:
        other.store.erase(context=ANN)
        space.store.import_(exported(other).splitlines(), replace=True)
    assert space.tokens.list() == []


def test_replacing_keeps_other_instances_tokens_and_erasures(open_space):
    space = open_space(FILES)
    remember(space, "Backed up.", context=ANN)
    remember(space, "zqu", context={"user": "gone"})
    backup = exported(space).splitlines()
    remember(other := space.for_instance("other"), "Elsewhere.", context=ANN)
    space.tokens.create("a", ANN)
    space.store.erase(context={"user": "gone"})
    for _ in range(2):
        space.store.import_(backup, replace=True)
    assert texts(space.store.entries() + other.store.entries()) == ["Backed up.", "Elsewhere."]
    assert len(space.tokens.list()) == 1 and "zqu" not in everything(space)
    assert "store.erased" in everything(space)


@pytest.mark.parametrize("fault", ["one person's", "cut short", "only erasures", "not approved"])
def test_a_restore_that_is_refused_changes_nothing(open_space, clock, fault):
    stock(space := open_space(FILES), clock)
    options = {"one person's": {"context": ANN}, "only erasures": {"erasures": True}}
    lines = exported(space, **options.get(fault, {})).splitlines()
    remember(space, "Since.", context=ANN)
    before = everything(space)
    with pytest.raises(RefusedError):
        space.store.import_(
            lines[:-3] if fault == "cut short" else lines,
            replace=True,
            approve=lambda plan: fault != "not approved",
        )
    assert everything(space) == before


def test_the_command_asks_before_it_replaces(root):
    with Space.open(write_files(root, FILES)) as space:
        remember(space, "Backed up.", context=ANN)
        space.store.export_to(root / "backup.jsonl")
        remember(space, "Since.", context=ANN)
        asked = cli("store", "import", "backup.jsonl", "--replace", cwd=root, code=1)
        assert "'default', which has 2 entries, by 1 from the export" in asked.stderr
        assert len(space.store.entries()) == 2
        cli(
            "store",
            "import",
            "-",
            "--replace",
            "--yes",
            stdin=(root / "backup.jsonl").read_bytes(),
            cwd=root,
        )
        assert texts(space.store.entries()) == ["Backed up."]


def test_a_process_whose_file_was_swapped_refuses_until_it_is_restarted(root, tmp_path):
    store, new = tmp_path / "store.db", tmp_path / "new.db"
    with Space.open(write_files(root, FILES), new) as other:
        remember(other, "Restored.", context=ANN)
    with Space.open(root, store) as space:
        remember(space, "Old.", context=ANN)
        os.replace(new, store)
        for call in (space.check, space.store.entries, lambda: everything(space)) * 2:
            with pytest.raises(StoreError, match="replaced while it was in use"):
                call()


def test_an_export_of_a_damaged_store_fails_and_leaves_no_part(root, tmp_path):
    store = tmp_path / "store.db"
    with Space.open(write_files(root, FILES), store) as space, space.run("a", ANN) as run:
        run.remember_many(f"Fact {n}." for n in range(300))
    data = bytearray(store.read_bytes())
    page = data.rindex(b"Fact 150.") // 4096 * 4096
    data[page + 3 : page + 5] = (1).to_bytes(2)  # The page now says that it has one row.
    store.write_bytes(data)
    done = cli("store", "export", "-o", "copy.jsonl", "--store", store, cwd=root, code=1)
    assert "damaged" in done.stderr and not (root / "copy.jsonl").exists()
