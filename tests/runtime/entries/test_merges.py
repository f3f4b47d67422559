"""Merging through several `replaces`, and what erasure and undo make of it, on every store."""

import pytest

from spacekit import RefusedError, Space
from tests.stocked import exported, records
from tests.support import everything, index_is_true, notes_space, prompt_of, shown, texts


def write(space, text, ticket, channel="web", **fields):
    with space.run("a", {"ticket": ticket, "channel": channel}) as run:
        return run.remember(text, **fields).entry


@pytest.fixture
def space(open_space):
    return open_space(notes_space("scope: []"))


@pytest.fixture
def parts(space):
    return [
        write(space, "zqua", "t1", metadata={"a": 1, "both": 1}),
        write(space, "zqub", "t2", "mail", key="k", pin=True, metadata={"b": 2, "both": 2}),
        write(space, "zquc", "t3"),
    ]


@pytest.fixture
def merged(space, parts):
    return write(space, "zqua zqub zquc", "t4", replaces=[part.id for part in parts])


def test_the_first_id_stays_and_undo_brings_back_the_rest(space, parts, merged):
    assert space.store.entries() == [merged]
    assert (merged.id, merged.key, merged.pinned) == (parts[0].id, "k", True)
    assert merged.metadata == {"a": 1, "b": 2, "both": 1}
    assert [past.how for part in parts for past in space.store.history(part.id)] == ["merged"] * 3
    space.store.undo(merged.run)
    assert space.store.entries()[::-1] == parts


def test_a_merge_with_one_wrong_id_changes_nothing(space, parts):
    with pytest.raises(RefusedError, match="no entry"):
        write(space, "All.", "t4", replaces=[parts[0].id, parts[1].id, "nothere"])
    assert space.store.entries()[::-1] == parts


@pytest.mark.parametrize("edited", [False, True])
@pytest.mark.parametrize("by", ["context", "entry"])
@pytest.mark.parametrize("number", range(3))
def test_what_erases_a_part_erases_the_merge(space, parts, merged, number, by, edited):
    other = write(space, "zqud", "t5")
    again = write(space, "zqua zqub zquc zqud", "t6", replaces=[other.id, merged.id])
    if edited:
        space.store.edit(again.id, "zqua zqub zquc zqud!")
    with Space.open_store(":memory:") as copy:
        copy.store.import_(exported(space).splitlines())
        assert records(exported(copy)) == records(exported(space)) and index_is_true(copy)
    target = {"context": {"ticket": f"t{number + 1}"}, "entry": parts[number].id}[by]
    planned = space.store.erase(**{by: target}, dry_run=True)
    erased = space.store.erase(**{by: target})
    assert erased == planned and space.store.entries() == []
    assert parts[number].text not in everything(space) and index_is_true(space)
    assert by == "entry" or f'"t{number + 1}"' not in everything(space)


def test_the_parts_that_were_not_erased_can_be_brought_back(space, parts, merged):
    [warning] = space.store.erase(context={"ticket": "t2"}).warnings
    assert merged.run in warning
    space.store.undo(merged.run)
    assert shown(prompt_of(space)) == ["zqua", "zquc"]


@pytest.mark.parametrize("pin", [None, False])
def test_saying_a_merged_entry_again_keeps_its_parts(space, merged, pin):
    write(space, merged.text, "t5", key="k", pin=pin)
    assert space.store.erase(context={"ticket": "t5"}).warnings == []
    assert space.store.entries() == [merged]
    write(space, merged.text, "t5", key="k", pin=pin)
    space.store.erase(context={"ticket": "t3"})
    assert "zquc" not in everything(space)


def test_a_context_must_match_one_part_whole(space, merged):
    assert space.store.entries(context={"ticket": "t2", "channel": "mail"}) == [merged]
    assert space.store.erase(context={"ticket": "t1", "channel": "mail"})["entries"] == 0


def test_erasing_only_whoever_merged_brings_the_parts_back(space, parts, merged):
    assert space.store.erase(context={"ticket": "t4"}).warnings == []
    assert space.store.entries()[::-1] == parts


def test_erasing_the_merged_entry_takes_its_parts_unless_they_are_back(space, parts, merged):
    space.store.undo(merged.run)
    space.store.erase(entry=merged.id)
    assert texts(space.store.entries()) == ["zquc", "zqub"]
    both = write(space, "zqub zquc", "t5", replaces=[parts[2].id, parts[1].id])
    space.store.erase(entry=both.id)
    assert "zq" not in "".join(record.get("text", "") for record in records(exported(space)))


@pytest.mark.parametrize("merging", [False, True])
def test_metadata_and_keys_that_were_taken_over_go_with_their_writer(space, merging):
    first = write(space, "One.", "t1", key="zqu-key", metadata={"name": "zqu-name"})
    write(space, "Two.", "t2", replaces=first.id)
    if merging:
        other = write(space, "Other.", "t3", metadata={"stays": True})
        write(space, "Both.", "t4", replaces=[other.id, first.id])
    with space.run("a") as run:
        assert run.recall(where={"name": "zqu-name"})
        space.store.erase(context={"ticket": "t1"})
        assert run.recall(where={"name": "zqu-name"}) == []
    [left] = space.store.entries()
    assert (left.key, left.metadata) == (None, {"stays": True} if merging else {})
    assert "zqu-" not in everything(space)


def chain(space, clock, length, keeps_id, **first):
    """Each round is one new fact, and its merge with all before. Returns the first and the last."""
    start = last = write(space, "zqu0", "t0", **first)
    for number in range(1, length):
        clock.advance(days=1)
        new = write(space, f"part {number}", f"t{number}")
        ids = [last.id, new.id] if keeps_id else [new.id, last.id]
        last = write(space, f"zqu{number}", f"t{number}", replaces=ids)
    return start, last


@pytest.mark.parametrize("keeps_id", [False, True])
@pytest.mark.parametrize("how", ["as it is", "pruned", "imported", "copied"])
@pytest.mark.parametrize("by", ["context", "entry"])
def test_erasure_follows_a_long_chain(open_space, clock, keeps_id, how, by):
    space = open_space(notes_space("scope: []\nretention_days: 4"))
    start, last = chain(space, clock, 9, keeps_id)
    with space.run("a", review=True) as run:
        run.remember("zqu waits", replaces=[write(space, "Other.", "t99").id, last.id])
    if how == "pruned":
        space.store.prune()
        assert "zqu3" not in exported(space)
    elif how == "imported":
        copy = exported(space)
        space.store.erase(everything=True)
        space.store.import_(copy.splitlines(), ignore_erasures=True)
    elif how == "copied":
        space.for_instance("copy").store.copy_from("default")
    assert index_is_true(space)
    target = {"context": {"ticket": "t0"}} if by == "context" else {"entry": start.id}
    planned = space.store.erase(**target, all_instances=True, dry_run=True)
    assert space.store.erase(**target, all_instances=True) == planned
    assert "zqu" not in exported(space, only_instance=by == "entry") and index_is_true(space)
    assert texts(space.store.entries()) == ["Other."]


def test_erasing_the_end_of_a_chain_takes_all_that_went_into_it(space, clock):
    space.store.erase(entry=chain(space, clock, 5, keeps_id=False)[1].id)
    assert "zqu" not in everything(space) and "part " not in everything(space)


def test_a_key_goes_with_its_writer_from_the_end_of_a_chain(space):
    first = write(space, "One.", "t1", key="zqu-key")
    last = write(space, "Two.", "t2", replaces=first.id)
    for number in range(3):
        last = write(space, f"All {number}.", "t3", replaces=[write(space, "x", "t3").id, last.id])
    space.store.erase(context={"ticket": "t1"})
    assert texts(space.store.entries()) == ["All 2."] and "zqu-" not in everything(space)


def test_one_persons_export_has_the_end_of_a_chain_and_nobody_else_s_context(space, clock, caplog):
    _, last = chain(space, clock, 5, keeps_id=False)
    copy = exported(space, context={"ticket": "t0"})
    assert last.text in copy and last.id in caplog.text
    assert not any(f'"t{number}"' in copy for number in range(1, 5))
    with Space.open_store(":memory:") as other:
        assert other.store.import_(copy.splitlines())["entries"] == 1


def test_a_chain_of_compactions_takes_the_same_room_in_each_round(open_space, clock):
    space, sizes = open_space(notes_space("scope: user")), []
    for number in range(10, 40):
        clock.advance(seconds=1)
        with space.run("a", {"user": 7}, session=f"s{number}", prompt=False) as run:
            run.remember_many([f"Prefers{' ' * (number % 2 * 3 + n)}email." for n in (1, 2, 3)])
        assert space.store.compact("notes").after == 1
        if number % 10 == 9:
            sizes.append(len(exported(space)))
    assert sizes[2] - sizes[1] == pytest.approx(sizes[1] - sizes[0], rel=0.02)
