"""Proposals and the decisions on them, on every store."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from threading import Barrier

import pytest

from spacekit import Hold, NotFoundError, RefusedError, Space, SpacekitError
from spacekit.core import limits
from tests.mock_openai import answer
from tests.stocked import exported, records
from tests.support import (
    EIGHT,
    FORGETTER,
    GITHUB_TOKEN,
    READER,
    SEVEN,
    everything,
    index_is_true,
    notes_space,
    prompt_of,
    remember,
    shown,
    texts,
    types,
    write_files,
)

REQUIRED = "spacekit: {review: required}"


def propose(space, text, key=None, **options):
    result = remember(space, text, key, review=True, **options)
    assert result.outcome == "held" and result.entry.held
    return result.entry


def waiting(space):
    return texts(space.review.pending())


def test_a_proposal_says_what_a_reviewer_needs(open_space, clock):
    space = open_space(notes_space("scope: user\nretention_days: 10"))
    old = remember(space, "Lives in Bonn.", "home", context=SEVEN).entry
    alike = remember(space, "Lives in Rome.", context=SEVEN).entry
    with space.run("a", SEVEN, session="s", review=True) as run:
        held = run.remember("Lives in Oslo.", "home", pin=True, metadata={"ticket": 4}).entry
    [found] = space.review.pending()
    assert (found.id, found.action, found.key, found.pin) == (held.id, "replace", "home", True)
    assert (found.run, found.context, found.session) == (run.id, SEVEN, "s")
    assert (found.replaces, [hit.id for hit in found.similar]) == ([old], [alike.id])
    assert (found.reason, found.conflict) == ("The run was started with review.", None)
    assert found.metadata == {"ticket": 4}
    assert space.traces.events(run.id) == run.events and run.events[0]["review"]
    assert types(run.events)[-2] == "memory.held"
    assert space.review.pending(context=EIGHT) == space.for_instance("b").review.pending() == []
    with pytest.raises(NotFoundError):
        space.for_instance("b").review.approve(held.id)

    clock.advance(days=4)
    decision = space.review.approve(held.id, "Lives in Bergen.", actor="olga")
    entry = decision.entry
    assert (decision.outcome, entry.id, entry.text) == ("replaced", old.id, "Lives in Bergen.")
    assert (entry.agent, entry.run, entry.actor) == ("a", run.id, "olga")
    assert (entry.approval, entry.pinned, entry.metadata) == (decision.run, True, {"ticket": 4})
    assert (entry.stated, entry.expires) == (found.time, entry.time + timedelta(days=10))
    assert space.store.entries(id=old.id) == [entry] and waiting(space) == []
    last = space.traces.events(decision.run)[-1]
    assert (last["type"], last["proposed_in"], last["corrected"]) == (
        "review.approved",
        run.id,
        True,
    )
    assert space.store.edit(old.id, "Moved.", actor="kim").approval is None


def test_every_kind_of_change_waits(open_space):
    space = open_space(notes_space("", FORGETTER))
    with space.run("a") as run:
        a, b, _, d = (result.entry.id for result in run.remember_many(["A.", "B.", "C.", "D."]))
    before = prompt_of(open_space(notes_space(REQUIRED, FORGETTER)))
    with space.run("a") as run:
        run.remember("New.")
        run.remember("AB.", replaces=[a, b])
        run.remember("C.", pin=True)
        assert "Held for review" in run.call("forget", {"id": d})
        assert run.forget(d).held
        assert run.remember("D.").outcome == "duplicate"  # There is nothing to decide.
        assert run.remember("D.", retention_days=1).outcome == "held"
    assert prompt_of(space) == before
    *proposals, shortening = space.review.pending()
    assert [one.action for one in proposals] == ["add", "replace", "replace", "forget"]
    with pytest.raises(RefusedError, match="no text to correct"):
        space.review.approve(proposals[-1].id, "E.")
    done = [space.review.approve(one.id) for one in proposals]
    assert [one.outcome for one in done] == ["added", "replaced", "replaced", "forgotten"]
    assert done[0].entry.id == proposals[0].id
    assert {e.text: e.pinned for e in space.store.entries()} == {"New.": 0, "AB.": 0, "C.": 1}
    space.review.reject(shortening.id)
    assert space.overlay("notes", "a").add("By a person.").outcome == "added"
    space.store.undo(run.id)
    assert shown(prompt_of(space)) == [*shown(before), "By a person."]


def test_a_repeat_is_queued_once_and_stays_each_run_s_own(open_space):
    space = open_space(notes_space("scope: []"))
    with space.run("a", SEVEN, review=True) as first:
        ids = {result.entry.id for result in first.remember_many(["Tea.", "Tea."])}
    assert {propose(space, "Tea.", context=who).id for who in (EIGHT, {"user": "9"})} == ids
    assert [one.repeats for one in space.review.pending()] == [2]
    assert space.store.undo(first.id).withdrawn_proposals == list(ids)
    assert space.store.erase(context=EIGHT)["proposals"] == 1
    [left] = space.review.pending()
    assert (left.context, left.repeats) == ({"user": "9"}, 0) and index_is_true(space)


def test_a_changed_target_is_a_conflict_and_a_renewed_one_is_not(open_space):
    space = open_space(notes_space())
    drink, food = remember(space, "Tea.", "drink").entry, remember(space, "Rice.", "food").entry
    gin, mud = propose(space, "Gin.", "drink"), propose(space, "Mud.", "food")
    red, blue = propose(space, "Red.", "colour"), propose(space, "Blue.", "colour")
    remember(space, "Tea.", "drink")
    space.store.edit(food.id, "Bread.")
    assert space.review.approve(gin.id).entry.id == drink.id
    space.review.approve(red.id)
    for proposal, other in (mud, food), (blue, red):
        with pytest.raises(RefusedError, match=f"conflict: entry {other.id}"):
            space.review.approve(proposal.id)
    assert all("conflict" in one.conflict for one in space.review.pending())
    assert sorted(texts(space.store.entries())) == ["Bread.", "Gin.", "Red."]
    again = propose(space, "Mud.", "food")  # It is about another text now.
    assert again.id != mud.id and space.review.approve(again.id).outcome == "replaced"


@pytest.mark.parametrize(
    ("files", "text", "problem"),
    [
        ({}, GITHUB_TOKEN, "credential"),
        ({}, " ", "empty"),
        (notes_space("scope: []\nrefuse: email"), None, "e-mail address"),
        (notes_space("scope: []\nmax_entries: 1"), None, "full"),
        (notes_space(), None, "has no scope"),
        (notes_space("scope: user"), None, "no longer writes"),
        (notes_space("scope: []", READER), None, "no longer writes"),
        (notes_space("spacekit: {refuse: mail}"), None, "must be one of"),
    ],
)
def test_an_approval_checks_the_rules_again(open_space, files, text, problem):
    space = open_space(notes_space("scope: []"))
    remember(space, "Tea.")
    held = propose(space, "Writes from kim@example.org.", context=SEVEN)
    with pytest.raises(SpacekitError, match=problem):
        open_space(files).review.approve(held.id, text)
    assert (texts(space.store.entries()), waiting(space)) == (["Tea."], [held.text])


def test_a_proposal_follows_a_rename_and_needs_the_files(open_space, root, store):
    space = open_space(notes_space())
    held = propose(space, "Tea.")
    with Space.open_store(store) as bare, pytest.raises(RefusedError, match="not at hand"):
        bare.review.approve(held.id)
    for path in notes_space():
        (root / path).unlink()
    agent = "---\nrenamed_from: a\nmemory: {read: facts, write: facts}\n---\n"
    memory = "---\nrenamed_from: notes\n---\n"
    write_files(root, {"memory/facts.memory.md": memory, "agents/b.agent.md": agent})
    space.review.approve(space.review.pending(memory="facts", agent="b")[0].id)
    assert shown(prompt_of(space, "b")) == ["Tea."]


def test_people_who_decide_at_once_get_one_outcome(open_space):
    spaces, barrier = [open_space(notes_space()) for _ in range(4)], Barrier(4)

    def decide(number, id):
        review = spaces[number].review
        barrier.wait()
        try:
            return (review.reject if number % 2 else review.approve)(id, actor=f"p{number}")
        except RefusedError as error:
            return error.message

    for round in range(10):
        held = propose(spaces[0], f"Fact {round}.")
        with ThreadPoolExecutor(4) as pool:
            results = list(pool.map(decide, range(4), [held.id] * 4))
        [winner] = [number for number in range(4) if not isinstance(results[number], str)]
        done = f"already {'rejected' if winner % 2 else 'approved'} by p{winner}"
        assert sum(done in str(result) for result in results) == 3
        assert len(spaces[0].store.entries(text=held.text)) == (not winner % 2)


def test_undo_takes_back_a_decision(open_space):
    space = open_space(notes_space())
    remember(space, "Tea.", "drink")
    gin, new = propose(space, "Gin.", "drink"), propose(space, "New.")
    for _ in range(2):
        for decision in space.review.approve(gin.id), space.review.approve(new.id):
            assert space.store.undo(decision.run).reopened_proposals == [decision.proposal]
            assert not space.store.undo(decision.run).changed
        assert decision.entry.id == new.id
        assert (shown(prompt_of(space)), waiting(space)) == (["Tea."], ["Gin.", "New."])
    rejection = space.review.reject(gin.id, "Not true.")
    assert space.traces.events(rejection.run)[0]["reason"] == "Not true."
    assert space.store.undo(rejection.run).reopened_proposals == [gin.id]
    approval = space.review.approve(gin.id)
    assert space.store.undo(gin.run).restored and space.store.undo(new.run).withdrawn_proposals == [
        new.id
    ]
    assert not space.store.undo(approval.run).changed
    assert (shown(prompt_of(space)), waiting(space)) == (["Tea."], [])
    with pytest.raises(RefusedError, match="already withdrawn"):
        space.review.approve(new.id)


def test_proposals_expire_and_are_pruned(open_space, clock):
    space = open_space(notes_space("retention_days: 10\nscope: user"))
    old = propose(space, "zqu1", context=SEVEN)
    clock.advance(days=6)
    space.review.reject(propose(space, "zqu2", context=EIGHT).id, "zqu3")
    propose(space, "Stays.", context=EIGHT)
    clock.advance(days=5)
    assert waiting(space) == ["Stays."]
    with pytest.raises(RefusedError, match="expired"):
        space.review.approve(old.id)
    assert space.store.prune(dry_run=True)["proposals"] == space.store.prune()["proposals"] == 1
    assert "zqu1" not in everything(space) and not space.traces.replay(old.run).complete
    assert space.store.prune(older_than=timedelta(days=1))["proposals"] == 1
    assert "zqu" not in everything(space) and waiting(space) == ["Stays."]
    assert [r["scope"] for r in records(everything(space)) if r["record"] == "overlay"] == [EIGHT]
    assert index_is_true(space)


def test_the_queue_has_a_limit_for_each_overlay(open_space):
    space = open_space(notes_space(f"scope: user\n{REQUIRED}"))
    with space.run("a", SEVEN) as run:
        first, *_ = run.remember_many(f"Fact {n}." for n in range(limits.WAITING_PROPOSALS))
        assert "limit for an overlay is 1,000" in run.call("remember", {"text": "More."})
        assert run.remember("Fact 5.").outcome == "held"
        assert remember(space, "More.", context=EIGHT).outcome == "held"
        space.review.reject(first.entry.id)
        assert run.remember("More.").outcome == "held"
    assert texts(space.review.pending(context=SEVEN, limit=2, offset=1)) == ["Fact 2.", "Fact 3."]


@pytest.mark.parametrize("target", ["context", "entry", "memory", "agent", "all", "notebook"])
def test_erasure_takes_proposals_and_what_was_said_of_them(open_space, target):
    space = open_space(notes_space("scope: user"))
    notebook = space.notebooks.create("a", SEVEN).id if target == "notebook" else None
    where = {"context": SEVEN, "notebook": notebook}
    added = propose(space, "zqu1", "k", **where)
    space.review.approve(added.id, "zqu2")
    space.review.reject(propose(space, "zqu3", "k", **where).id, "zqu4")
    propose(space, "zqu5", "k", **where)
    if notebook:
        space.notebooks.delete(notebook)
    else:
        values = {"context": SEVEN, "entry": added.id, "memory": "notes", "agent": "a"}
        wanted = {target: values[target]} if target in values else {"everything": True}
        assert space.store.erase(**wanted)["proposals"] == 3
    assert "zqu" not in everything(space) and index_is_true(space)


def test_an_import_brings_proposals_and_the_later_decision(open_space, root, clock):
    space = open_space(notes_space())
    tea, _ = propose(space, "Tea."), propose(space, "Gin.")
    earlier = exported(space)
    space.review.approve(tea.id)
    with Space.open(root, ":memory:", clock=clock) as other:
        other.store.import_(earlier.splitlines())
        assert other.review.pending()[0].id == propose(other, "Tea.").id
        other.store.undo(other.traces.runs(people=False)[0].id)
        for copy in exported(space), earlier:
            other.store.import_(copy.splitlines())
            assert (waiting(other), shown(prompt_of(other))) == (["Gin."], ["Tea."])
        other.store.undo(tea.run)
        assert shown(prompt_of(other)) == [] and index_is_true(other)


def test_a_compaction_s_proposals_never_lengthen_retention(open_space, server, clock):
    space = open_space(notes_space("retention_days: 10"))
    said = ("Has jam.", "has jam", "Likes tea.", "Drinks tea.", "Is late.")
    *_, one, two, late = (remember(space, text).entry for text in said)
    clock.advance(days=3)
    merge, drop = {"ids": [one.id, two.id], "text": "Tea."}, {"id": late.id, "reason": "passing"}
    server.replies.append(answer(merge=[merge], drop=[drop]))
    space = open_space(notes_space(f"retention_days: 10\n{REQUIRED}"))
    done = space.store.compact("notes", model="mock", base_url=server.url)
    assert (done.after, [change.held for change in done.changes]) == (4, [False, True, True])
    merged, _ = (space.review.approve(one.id).entry for one in space.review.pending())
    assert (merged.expires, shown(prompt_of(space))) == (one.expires, ["has jam", "Tea."])
    space.store.undo(done.run)
    assert shown(prompt_of(space)) == list(said)


def test_learn_holds_a_removal_with_the_fact_that_follows_it(open_space, server):
    space = open_space(
        notes_space("", FORGETTER), before_write=lambda w: Hold() if "Oslo" in w.text else None
    )
    old = remember(space, "Lives in Bonn.").entry
    server.replies.append(answer(remember=[{"text": "Lives in Oslo."}], forget=[old.id]))
    with space.run("a") as run:
        learned = run.learn("I moved.", "mock", base_url=server.url)
    assert [entry.id for entry in learned.held] == [one.id for one in space.review.pending()]
    assert (len(learned.held), shown(prompt_of(space))) == (2, ["Lives in Bonn."])


def test_an_undo_says_what_stays_and_what_cannot_wait_again(open_space, clock):
    space = open_space(notes_space("retention_days: 10"))
    first, second = propose(space, "Gin."), propose(space, "Gin.")
    clock.advance(days=9)
    approval = space.review.approve(first.id)
    assert "another run proposed" in space.store.undo(second.run).left[first.id]
    clock.advance(days=2)
    undone = space.store.undo(approval.run)
    assert (undone.removed, undone.reopened_proposals) == ([first.id], [])
    assert "has expired" in undone.warnings[0]


@pytest.mark.parametrize("loss", ["proposal", "approval"])
def test_undo_finds_an_approval_by_its_trace_or_its_proposal(open_space, root, clock, loss):
    space = open_space(notes_space("retention_days: 10\nscope: user"))
    held = propose(space, "Gin.", context=SEVEN)
    clock.advance(days=9)
    space.review.approve(held.id)
    if loss == "proposal":
        clock.advance(days=2)
        assert space.store.prune()["proposals"] == 1
    with Space.open(root, ":memory:", clock=clock) as other:
        other.store.import_(
            exported(space, context=SEVEN if loss == "approval" else None).split("\n")
        )
        assert other.store.undo(held.run).removed == [held.id]


def test_a_rejection_s_reason_stays_with_the_caller_that_was_shown(open_space):
    space = open_space(notes_space("scope: []"))
    held, _ = (propose(space, "Gin.", context=who) for who in (SEVEN, EIGHT))
    space.review.reject(held.id, "zqu is under review.")
    assert "zqu" in exported(space, context=SEVEN) and "zqu" not in exported(space, context=EIGHT)


def test_a_replacement_whose_new_key_was_taken_is_a_conflict(open_space):
    space = open_space(notes_space())
    old = remember(space, "Tea.").entry
    with space.run("a", review=True) as run:
        run.remember("Gin.", "drink", old.id)
    taker = remember(space, "Gin.", "drink").entry
    assert taker.id in space.review.pending()[0].conflict
