"""Taking back what a run wrote, on every store."""

from itertools import permutations

import pytest

from tests.support import (
    EIGHT,
    SEVEN,
    notes_space,
    prompt_of,
    remember,
    shown,
    texts,
    write_files,
)


def test_undo_takes_back_one_run(open_space, clock):
    space = open_space(notes_space("retention_days: 10"))
    with space.run("a") as run:
        run.remember_many(
            [{"text": "Tea.", "key": "drink"}, "Repeated.", {"text": "X.", "key": "x"}]
        )
    before = prompt_of(space)
    clock.advance(days=2)
    with space.run("a") as bad:
        added = bad.remember("Added.").entry
        bad.remember_many([{"text": "Gin.", "key": "drink"}, {"text": "Rum.", "key": "drink"}])
        bad.remember("Repeated.")
        bad.forget(key="x")
        bad.remember("A new X.", key="x")
        bad.forget(bad.remember("Fleeting.").entry.id)
    assert len(space.store.undo(bad.id, dry_run=True).restored) == 3
    assert prompt_of(space) != before
    undone = space.store.undo(bad.id)
    assert added.id in undone.removed and undone.left == {}
    assert prompt_of(space) == before
    again = space.store.undo(bad.id)
    assert (again.removed, again.restored, prompt_of(space)) == ([], [], before)
    clock.advance(days=8)
    assert shown(prompt_of(space)) == []


def test_undo_leaves_what_was_changed_since(open_space):
    space = open_space(notes_space())
    remember(space, "Old.", "gone")
    with space.run("a") as bad:
        again, edited, dropped = (r.entry for r in bad.remember_many(["Again.", "Edit.", "Drop."]))
        bad.forget(key="gone")
    later = remember(space, "Again.").entry.run
    remember(space, "New.", "gone")
    space.store.edit(edited.id, "Edited.", actor="kim")
    space.store.forget(dropped.id)
    undone = space.store.undo(bad.id)
    assert (undone.removed, undone.restored, len(undone.left)) == ([], [], 4)
    assert later in undone.left[again.id] and "kim" in undone.left[edited.id]
    assert shown(prompt_of(space)) == ["Edited.", "Again.", "New."]


def test_undo_keeps_to_max_entries_and_can_be_finished_later(open_space):
    space = open_space(notes_space("max_entries: 2"))
    gone = remember(space, "Tea.", "drink").entry
    remember(space, "Rice.", "food")
    with space.run("a") as bad:
        bad.remember("Gin.", key="drink")
        bad.forget(key="drink")
        bad.remember("Mud.", key="food")
    filler = remember(space, "Filler.").entry
    assert "max_entries is 2" in space.store.undo(bad.id).left[gone.id]
    assert shown(prompt_of(space)) == ["Rice.", "Filler."]
    space.store.forget(filler.id)
    assert space.store.undo(bad.id).restored == [gone.id]
    assert shown(prompt_of(space)) == ["Tea.", "Rice."]


def test_undo_loses_nothing_to_a_limit_that_was_lowered(open_space):
    space = open_space(notes_space())
    remember(space, "Tea.", "drink")
    remember(space, "Rice.")
    bad = remember(space, "Gin.", "drink").entry.run
    assert open_space(notes_space("max_entries: 1")).store.undo(bad).left == {}
    assert shown(prompt_of(space)) == ["Tea.", "Rice."]


@pytest.mark.parametrize("shared", ["true", "false"])
def test_undo_sees_what_was_remembered_again_under_new_names(open_space, root, shared):
    space = open_space(notes_space(f"shared: {shared}"))
    old = remember(space, "Tea.", "drink").entry
    with space.run("a") as bad:
        bad.forget(key="drink")
    for path in notes_space():
        (root / path).unlink()
    memory = f"---\nrenamed_from: notes\nshared: {shared}\n---\n"
    agent = "---\nrenamed_from: a\nmemory: {read: facts, write: facts}\n---\n"
    write_files(root, {"memory/facts.memory.md": memory, "agents/b.agent.md": agent})
    new = remember(space, "Coffee.", "drink", "b").entry
    assert new.id in space.store.undo(bad.id).left[old.id]
    assert shown(prompt_of(space, "b")) == ["Coffee."]


def test_nothing_that_an_undone_run_wrote_counts_again(open_space):
    space = open_space(notes_space("scope: []"))
    entry = remember(space, "Tea.", "drink", context=EIGHT).entry
    with space.run("a", EIGHT) as bad:
        bad.remember_many({"text": text, "key": "drink"} for text in ("Gin.", "Rum."))
    space.store.undo(bad.id)
    space.store.forget(entry.id)
    assert [(past.entry.text, past.how) for past in space.store.removed()] == [
        ("Tea.", "forgotten")
    ]
    assert space.store.undo(space.traces.runs(limit=1)[0].id).restored == [entry.id]
    remember(space, "Coffee.", "drink", context=SEVEN)
    space.store.erase(context=SEVEN)
    assert texts(space.store.entries()) == ["Tea."]


def _drink(text):
    return lambda run: run.remember(text, key="drink")


CHANGES = {
    "renewed": [_drink("Gin."), _drink("Gin."), _drink("Gin.")],
    "replaced": [_drink("Gin."), _drink("Rum."), _drink("Gin.")],
    "forgotten": [_drink("Gin."), _drink("Gin."), lambda run: run.forget(key="drink")],
}


@pytest.mark.parametrize("before", [[], ["Tea."]])
@pytest.mark.parametrize("changes", CHANGES)
def test_the_order_of_undos_does_not_matter(open_space, changes, before):
    for number, order in enumerate(permutations(range(3))):
        space, runs = open_space(notes_space(), instance=f"i{number}"), []
        for text in before:
            remember(space, text, "drink")
        for change in CHANGES[changes]:
            with space.run("a") as run:
                change(run)
            runs.append(run.id)
        for at in order:
            planned = space.store.undo(runs[at], dry_run=True)
            assert space.store.undo(runs[at]) == planned
            # Once the writes that a removal took are withdrawn, it has nothing to bring back.
            assert planned.changed or (changes, before, at) == ("forgotten", [], 2)
        assert shown(prompt_of(space)) == before, order
        assert not any(space.store.undo(run).changed for run in runs)


def test_a_run_that_wrote_below_and_above_another_is_undone_whole(open_space):
    space = open_space(notes_space())
    with space.run("a") as bad:
        bad.remember("Gin.", key="drink")
        between = remember(space, "Rum.", "drink").entry
        bad.remember("Gin.", key="drink")
    assert space.store.undo(bad.id).restored == [between.id]
    assert space.store.undo(between.run).removed == [between.id]


def test_an_undo_is_recorded_only_if_it_changes_something(open_space, clock):
    space = open_space(notes_space())
    first, second = (remember(space, "Gin.").entry for _ in range(2))
    assert space.traces.summary(first.run).undone_by is None
    undone = space.store.undo(first.run, actor="olga")
    assert undone.withdrawn == [first.id] and second.run in undone.left[first.id]
    clock.advance(days=1)
    with space.run("a") as idle:
        pass
    assert not (
        space.store.undo(first.run, actor="kim").changed or space.store.undo(idle.id).changed
    )
    assert [action.actor for action in space.traces.runs(people=True)] == ["olga"]
    summary = space.traces.summary(first.run)
    assert (summary.undone_by, summary.undone_at) == ("olga", first.time)


def test_undoing_an_open_run_warns(open_space, caplog):
    space = open_space(notes_space())
    with space.run("a") as run:
        run.remember("Gin.")
        assert "still open" in space.store.undo(run.id).warnings[0] and "still open" in caplog.text
        run.remember("Gin.")
    assert (space.store.undo(run.id).warnings, space.store.entries()) == ([], [])
