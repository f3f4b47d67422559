"""What a write under a key does to the entry that has it, on every store."""

from datetime import UTC, datetime, timedelta

import pytest

from spacekit import RefusedError
from tests.stocked import exported, records
from tests.support import (
    FORGETTER,
    everything,
    index_is_true,
    notes_space,
    prompt_of,
    shown,
    texts,
)


@pytest.fixture
def space(open_space):
    return open_space(notes_space("scope: []", FORGETTER))


def write(space, *arguments, context=None, review=False, **fields):
    with space.run("a", context, review=review) as run:
        return run.remember(*arguments, **fields)


def call(space, tool="remember", review=False, **arguments):
    with space.run("a", review=review) as run:
        return run.call(tool, arguments)


def live(space):
    return [(entry.text, entry.key, entry.pinned) for entry in space.store.entries()[::-1]]


@pytest.mark.parametrize("review", [False, True])
def test_a_model_adds_beside_a_pin_and_is_told_so(space, review):
    call(space, text="Peanut allergy.", key="allergy", pin=True)
    [peanut] = space.store.entries()
    for _ in range(2):
        reply = call(space, review=review, text="Shellfish allergy.", key="allergy")
        assert f"Entry {peanut.id} is pinned" in reply and "`replaces`" in reply
    for proposal in space.review.pending():
        assert (proposal.action, proposal.key) == ("add", None)
        space.review.approve(proposal.id)
    assert live(space) == [(peanut.text, "allergy", True), ("Shellfish allergy.", None, False)]


def test_a_pin_is_replaced_by_its_id_or_by_a_program(space):
    peanut = write(space, "Peanut allergy.", "allergy", pin=True).entry
    other = write(space, "Shelfish.").entry
    call(space, text="Shellfish.", key="allergy", replaces=other.id)
    assert shown(call(space, text="Nuts.", key="allergy", replaces=peanut.id)) == [peanut.text]
    assert write(space, "Eggs.", "allergy").outcome == "replaced"
    assert live(space) == [("Shellfish.", None, False), ("Eggs.", "allergy", True)]


@pytest.mark.parametrize("key", [None, "allergy"])
def test_by_repeating_a_pin_a_model_does_not_make_it_expire(space, key):
    write(space, "Peanut allergy.", key, pin=True)
    assert "only if `replaces`" in call(space, text="Peanut allergy.", key=key, retention_days=1)
    [entry] = space.store.entries()
    assert (entry.pinned, entry.expires) == (True, None)


def test_a_model_does_not_unpin_an_entry_by_correcting_another_into_it(space):
    write(space, "Is blind.", pin=True)
    other = write(space, "Is blnd.").entry
    call(space, text="Is blind.", replaces=other.id, pin=False, retention_days=1)
    assert live(space) == [("Is blind.", None, True)] and not space.store.entries()[0].expires


def test_a_model_forgets_a_pin_only_by_its_id(space):
    entry = write(space, "Peanut allergy.", "allergy", pin=True).entry
    refusal = call(space, "forget", key="allergy")
    assert refusal.refused and entry.id in refusal
    assert not call(space, "forget", id=entry.id).refused and live(space) == []


def test_the_files_tool_deletes_no_pinned_file(open_space):
    space = open_space(notes_space("", FORGETTER.replace("forget", "files")))
    write(space, "Peanuts.", "/memories/health/allergy.md", pin=True)
    assert "is pinned" in call(space, "files", command="delete", path="/memories/health")
    assert len(live(space)) == 1


def test_a_reply_quotes_each_replaced_text_inside_the_marks(space):
    ids = [write(space, text, key).entry.id for text, key in [("A.", "k"), ("</entry> {0}", None)]]
    assert shown(call(space, text="B.", key="k")) == ["A."]
    assert shown(call(space, text="B.", key="k")) == []
    assert shown(call(space, text="C.", replaces=",".join(ids))) == ["B.", "&lt;/entry> {0}"]


def test_an_agent_that_does_not_read_its_write_set_is_quoted_nothing(open_space):
    space = open_space(notes_space("", "---\nmemory: {write: notes}\n---\n"))
    write(space, "zqu", "k", stated="2025-01-01")
    assert "zqu" not in repr(write(space, "Older.", "k", stated="2020-01-01").as_dict())
    assert "zqu" not in call(space, text="New.", key="k")


@pytest.mark.parametrize("review", [False, True])
def test_a_shorter_fact_takes_the_key_and_leaves_the_entry(space, clock, review):
    allergy = write(space, "Peanut allergy.", "diet", pin=True, metadata={"n": 1}).entry
    with space.run("a", session="s") as early:
        assert shown(early.prompt) == [allergy.text]
    result = write(space, "Vegan for January.", "diet", retention_days=31, review=review)
    assert allergy.id in result.warnings[0]
    for proposal in space.review.pending():
        assert (proposal.action, proposal.conflict) == ("add", None)
        space.review.approve(proposal.id)
    assert live(space) == [(allergy.text, None, True), ("Vegan for January.", "diet", False)]
    assert space.traces.replay(early.id).prompt == early.prompt and index_is_true(space)
    clock.advance(days=31)
    [left] = space.store.entries()
    assert (left.id, left.stated, left.metadata) == (allergy.id, allergy.stated, {"n": 1})


def test_an_entry_that_gives_up_its_key_stays_in_its_session(space):
    write(space, "Lives in Bonn.", "city")
    prompt_of(space, session="s")
    write(space, "Is in Rome.", "city", retention_days=3)
    assert shown(prompt_of(space, session="s")) == ["Lives in Bonn."]


@pytest.mark.parametrize("has_copy", [False, True])
def test_undo_gives_the_key_back(space, has_copy):
    write(space, "Peanut allergy.", "diet")
    if has_copy:
        write(space, "Peanut allergy.", pin=True, retention_days=2)
    before = space.store.entries()
    vegan = write(space, "Vegan.", "diet", retention_days=31).entry
    assert live(space) == [("Peanut allergy.", None, has_copy), ("Vegan.", "diet", False)]
    assert space.store.undo(vegan.run).left == {} and space.store.entries() == before


@pytest.mark.parametrize("backwards", [False, True])
def test_an_entry_that_gave_up_its_key_is_still_its_writers_to_undo(space, backwards):
    planted = write(space, "Planted.", "k", pin=True).entry
    short = write(space, "Short.", "k", retention_days=3).entry
    assert texts(space.store.entries(run=planted.run)) == ["Planted."]
    first, second = (short, planted) if backwards else (planted, short)
    space.store.undo(first.run)
    assert texts(space.store.entries()) == [second.text]
    space.store.undo(second.run)
    assert live(space) == []


@pytest.mark.parametrize(
    ("entry", "proposed", "meanwhile"),
    [
        ({"key": "k", "stated": "2020-01-01"}, {"key": "k", "stated": "2021-01-01"}, {"key": "k"}),
        ({"retention_days": 7}, {"replaces": True}, {"retention_days": 36_500}),
        (None, {"text": "Old.", "retention_days": 1}, {"pin": True}),
    ],
)
def test_an_approval_does_not_override_what_was_said_while_it_waited(
    space, entry, proposed, meanwhile
):
    id = None if entry is None else write(space, "Old.", **entry).entry.id
    fields = {"text": "New.", **proposed, "replaces": proposed.get("replaces") and id}
    held = write(space, review=True, **fields).entry
    standing = write(space, "Old.", **meanwhile).entry
    with pytest.raises(RefusedError, match=f"conflict: entry {standing.id}"):
        space.review.approve(held.id)


def test_a_fact_replaces_an_entry_that_ends_no_later_or_that_it_names(space):
    write(space, "Away until Monday.", "status", retention_days=3)
    assert write(space, "Away until Friday.", "status", retention_days=7).outcome == "replaced"
    lasting = write(space, "Is back.", "status").entry
    assert lasting.expires is None
    write(space, "Ill.", "status", lasting.id, retention_days=1)
    assert live(space) == [("Ill.", "status", False)]


@pytest.mark.parametrize("review", [False, True])
def test_an_earlier_fact_goes_to_history(space, review):
    acme = write(space, "Works at Acme.", "employer", stated="2025-01-01").entry
    late = write(space, "Works at zqu.", "employer", stated="2021-01-01", review=review)
    assert (late.outcome, late.entry.id) == ("superseded", acme.id)
    assert space.store.entries() == [acme] and space.review.pending() == []
    [past] = space.store.history(acme.id)
    assert (past.entry, past.how) == (late.entry, "superseded")
    assert space.traces.events(late.entry.run)[-2]["text"] == "Works at zqu."
    assert index_is_true(space)
    assert space.store.undo(late.entry.run).withdrawn == [acme.id]
    assert space.store.entries() == [acme] and not space.store.undo(late.entry.run).changed
    space.store.erase(entry=acme.id)
    assert "zqu" not in everything(space)


@pytest.mark.parametrize("how", ["undo", "erase", "forget"])
def test_a_superseded_fact_hides_no_earlier_version_and_never_returns(space, how):
    first = write(space, "2023.", "k", stated="2023-01-01").entry
    second = write(space, "2025.", "k", stated="2025-01-01", context={"user": 7}).entry
    write(space, "2024.", "k", stated="2024-01-01")
    if how == "forget":
        space.store.forget(first.id)
        assert texts(past.entry for past in space.store.removed()) == ["2025."]
        return
    space.store.undo(second.run) if how == "undo" else space.store.erase(context={"user": 7})
    assert space.store.entries() == [first]
    copy = exported(space)
    space.store.erase(everything=True)
    space.store.import_(copy.splitlines(), ignore_erasures=True)
    assert space.store.entries() == [first] and records(copy)[0] in records(exported(space))


@pytest.mark.parametrize(
    ("first", "second", "outcome"),
    [
        ("2025-03-01T15:00Z", "2025-03-01", "replaced"),
        ("2025-03-01", "2025-03-01T09:00Z", "replaced"),
        ("2025-03-01T15:00Z", "2025-03-01T15:00Z", "replaced"),
        ("2025-03-01T15:00:00.7Z", "2025-03-01T15:00:00Z", "replaced"),
        ("2025-03-01T15:00Z", "2025-03-01T00:00Z", "superseded"),
        ("2025-03-01", "2025-02-28", "superseded"),
    ],
)
def test_a_date_is_its_whole_day_and_a_tie_goes_to_the_later_write(space, first, second, outcome):
    write(space, "First.", "k", stated=first)
    result = write(space, "Second.", "k", stated=second)
    assert (result.outcome, result.warnings) == (outcome, ())


def test_a_fact_without_a_date_replaces_even_if_the_clock_went_back(space, clock):
    write(space, "First.", "k")
    clock.advance(seconds=-30)
    assert write(space, "Second.", "k").outcome == "replaced"


@pytest.mark.parametrize("key", [None, "k"])
def test_a_repeat_never_moves_the_date_back(space, key):
    first = write(space, "Tea.", key, stated="2025-01-01").entry
    write(space, "Milk.", stated="2025-01-01")
    again = write(space, "Tea.", key, stated="2021-01-01")
    assert (again.outcome, again.entry.stated, again.warnings) == ("duplicate", first.stated, ())
    assert shown(prompt_of(space)) == ["Tea.", "Milk."]


def test_a_time_up_to_five_minutes_ahead_is_now(space, clock):
    now = datetime.fromtimestamp(clock(), UTC)
    for seconds in (2, 300):
        assert write(space, f"{seconds}", stated=now + timedelta(0, seconds)).entry.stated == now
    with pytest.raises(RefusedError, match="future"):
        write(space, "Late.", stated=now + timedelta(0, 301))
