"""`store.compact`, with no model and against a mock of a model's server, on every store."""

import threading

import pytest

from spacekit import NotFoundError
from tests.mock_openai import Failure, answer
from tests.support import (
    EIGHT,
    GITHUB_TOKEN,
    SEVEN,
    WRITER,
    cli,
    cli_json,
    everything,
    index_is_true,
    notes_space,
    prompt_of,
    shown,
    texts,
    write_files,
)

COPIES = ["Prefers email.", "prefers  email", "Prefers email"]


@pytest.fixture
def space(open_space):
    return open_space(notes_space("scope: user\nshared: true") | {"agents/b.agent.md": WRITER})


def write(space, items, context=SEVEN, agent="a", **options):
    with space.run(agent, context, prompt=False, **options) as run:
        return [result.entry for result in run.remember_many(items)]


def test_copies_are_merged_and_undo_takes_it_all_back(space):
    others = [
        "Prefers email?",
        "Prefersemail.",
        {"text": "Prefers email.", "key": "k"},
        "cd ..",
        "cd .",
    ]
    write(space, [COPIES[0], *others, *COPIES[1:], "Last."])
    write(space, COPIES, EIGHT)
    entries, before = space.store.entries(), everything(space)
    planned = space.store.compact("notes", dry_run=True)
    assert space.store.compact("notes", approve=lambda plan: False) == planned
    assert everything(space) == before and (planned.before, planned.after) == (12, 8)
    done = space.store.compact("notes", actor="kim")
    assert done.changes == planned.changes and len(space.store.entries()) == 8
    assert shown(prompt_of(space, context=SEVEN))[-2:] == ["Prefers email", "Last."]
    assert space.traces.events(done.run)[-1]["after"] == 8 and index_is_true(space)
    assert space.store.compact("notes").run is None
    space.store.undo(done.run)
    assert space.store.entries() == entries


def test_overlays_writers_and_contexts_stay_apart(space):
    write(space, COPIES[:1], SEVEN | {"ticket": 1})
    write(space, COPIES[1:2], SEVEN | {"ticket": 2})
    write(space, COPIES[2:], SEVEN | {"ticket": 1}, "b")
    write(space, COPIES[2:], EIGHT | {"ticket": 1})
    write(
        space,
        COPIES[2:],
        SEVEN | {"ticket": 1},
        notebook=space.notebooks.create("a", context=SEVEN).id,
    )
    apart = space.store.compact("notes")
    assert apart.changes == [] and "differ in: ticket" in apart.warnings[0]
    assert space.store.compact("notes", EIGHT, ignore=["ticket"]).before == 1
    assert space.store.compact("notes", ignore=["ticket", "user"]).after == 4


@pytest.mark.parametrize("erased", [{"ticket": 1}, {"ticket": 2}, {"session": "s1"}])
def test_what_erases_a_part_erases_the_merge(space, erased):
    for number in (1, 2):
        write(space, [COPIES[number]], SEVEN | {"ticket": number}, session=f"s{number}")
    assert space.store.compact("notes", ignore=["ticket", "session"]).after == 1
    space.store.erase(context=erased)
    assert space.store.entries() == []


def test_one_callers_copies_are_merged_across_sessions(space):
    for number in (0, 1):
        write(space, [COPIES[number]], session=f"s{number}")
    done = space.store.compact("notes")
    assert (done.after, done.warnings) == (1, [])


def test_sessions_stay_apart_where_nothing_else_says_who_the_caller_is(open_space):
    space = open_space(notes_space())
    for number in (0, 1):
        write(space, [COPIES[number]], None, session=f"s{number}")
    assert "differ in: session" in space.store.compact("notes").warnings[0]
    assert space.store.compact("notes", ignore=["session"]).after == 1


def test_a_renamed_memory_is_one_overlay(open_space, root):
    space = open_space(notes_space())
    write(space, COPIES[:1], None)
    (root / "memory/notes.memory.md").unlink()
    renamed = {"memory/new.memory.md": "---\nrenamed_from: notes\n---\n"}
    space = open_space(renamed | {"agents/a.agent.md": WRITER.replace("notes", "new")})
    write(space, COPIES[1:], None)
    assert space.store.compact("new").after == 1 and len(shown(prompt_of(space))) == 1
    with pytest.raises(NotFoundError):
        space.store.compact("nope")


@pytest.mark.parametrize("retention", ["", "retention_days: 30"])
def test_pins_metadata_and_the_longest_retention_are_kept(open_space, clock, retention):
    space = open_space(notes_space(f"scope: user\n{retention}"))
    [pinned] = write(space, [{"text": "Is blind.", "pin": True, "metadata": {"a": 1}}])
    lasting, *_ = write(space, ["Never call before noon.", {"text": "Tea.", "metadata": {"n": 1}}])
    [away] = write(space, [{"text": "Is away.", "retention_days": 20}])
    clock.advance(days=10)
    later = [{"text": "tea", "metadata": {"n": 2}}]
    for text in ("never call before noon", "is blind", "is away"):
        later.append({"text": text, "retention_days": 1, "metadata": {"b": 2}})
    write(space, later)
    [apart] = space.store.compact("notes").warnings
    assert "1 copy stays apart" in apart
    clock.advance(days=2)
    left = {entry.text: entry for entry in space.store.entries()}
    noon, blind = left["never call before noon"], left["Is blind."]
    assert (noon.expires, noon.retention_days, len(left)) == (lasting.expires, None, 5)
    assert (left["is away"].expires, left["is away"].retention_days) == (away.expires, 20)
    assert (blind.id, blind.pinned, blind.metadata) == (pinned.id, True, {"a": 1, "b": 2})
    assert blind.expires == pinned.expires


@pytest.fixture
def ids(space):
    facts = ["Likes mail.", "Lives in Berlin.", "Lives in Lisbon.", "Ticket 9 is pending."]
    entries = write(space, [*facts, {"text": "Is blind.", "pin": True}, *COPIES])
    return [entry.id for entry in entries]


@pytest.fixture
def compact(space, server):
    def compact(*replies, **options):
        server.replies += replies
        return space.store.compact("notes", model="mock", base_url=server.url, **options)

    return compact


def tidy(ids):
    drop = [{"id": ids[1], "reason": "superseded"}, {"id": ids[3], "reason": "passing"}]
    return answer(merge=[{"ids": [ids[0], ids[-1]], "text": "Wants email."}], drop=drop)


def test_a_model_merges_and_drops_and_is_asked_once(space, server, ids, compact):
    entries = space.store.entries()
    done = compact(tidy(ids), approve=lambda plan: plan.after == 3)
    assert texts(space.store.entries()) == ["Wants email.", "Is blind.", "Lives in Lisbon."]
    assert [(change.reason, len(change.entries)) for change in done.changes] == [
        *(("paraphrases", 4), ("superseded", 1), ("passing", 1))
    ]
    assert (len(server.requests), len(server.data()["entries"]), done.input_tokens) == (1, 6, 100)
    space.store.undo(done.run)
    assert space.store.entries() == entries


def test_not_every_entry_can_be_superseded(space, compact):
    drop = [{"id": entry.id, "reason": "superseded"} for entry in write(space, ["A", "B"])]
    assert len(compact(answer(drop=drop)).refused) == len(space.store.entries()) == 2


@pytest.mark.parametrize("review", ["none", "required"])
@pytest.mark.parametrize("days", [None, 9])
def test_a_models_merge_lasts_as_its_longest_part(space, root, clock, compact, review, days):
    parts = [{"text": "A.", "retention_days": days}, {"text": "B.", "retention_days": 2}]
    longest, short = write(space, parts)
    write_files(root, notes_space(f"scope: user\nshared: true\nreview: {review}"))
    clock.advance(days=1)
    compact(answer(merge=[{"ids": [longest.id, short.id], "text": "Both."}]))
    for proposal in space.review.pending():
        space.review.approve(proposal.id)
    [merged] = space.store.entries()
    assert (merged.text, merged.expires, merged.retention_days) == ("Both.", longest.expires, days)


def test_no_request_mixes_two_sessions(space, server, compact):
    for session in ("s1", "s2"):
        write(space, [f"Of {session}.", "A copy."], session=session)
    done = compact(answer(), answer())
    assert done.after == 3 and "differ in: session" in done.warnings[0]
    assert sorted(len(server.data(number)["entries"]) for number in range(2)) == [1, 2]


def test_no_request_mixes_two_people(space, server, compact):
    for text, context, agent in [
        ("A", SEVEN, "a"),
        ("B", SEVEN, "b"),
        ("C", SEVEN | {"ticket": 1}, "a"),
        ("D", EIGHT, "a"),
    ]:
        write(space, [text, text + "2"], context, agent)
    write(space, [{"text": "A file.", "key": "/memories/a.md"}])
    assert "differ in: ticket" in compact(*[answer(merge=None)] * 4).warnings[0]
    asked = [[entry["text"] for entry in server.data(n)["entries"]] for n in range(4)]
    assert sorted(asked) == [[text, text + "2"] for text in "ABCD"]


def test_a_change_that_breaks_a_rule_is_left_out(space, ids, compact):
    more = [entry.id for entry in write(space, [{"text": k, "key": k} for k in "xy"] + ["u", "v"])]
    merges = [
        {"ids": [ids[0], ids[4]], "text": "Likes mail."},
        {"ids": ids[1:3], "text": GITHUB_TOKEN},
        {"ids": more[:2], "text": "x and y"},
        {"ids": more[2:], "text": "Ticket 9 is pending."},
        {"ids": [ids[3]], "text": "Reworded."},
    ]
    done = compact(answer(merge=merges))
    assert len(done.refused) == 5 and [change.reason for change in done.changes] == ["copies"]
    assert "pinned" in compact(answer(drop=[{"id": ids[4], "reason": "passing"}])).refused[0]
    assert len(space.store.entries()) == 10 and GITHUB_TOKEN not in repr(done)


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (lambda ids: "I cannot help with that.", "refused"),
        (lambda ids: answer(drop=ids[:1]), "malformed"),
        (lambda ids: tidy([*ids, "nothere"]), "not shown"),
        (lambda ids: tidy([*ids, ids[1]]), "twice"),
        (lambda ids: Failure(400, "No."), "HTTP 400"),
        (lambda ids: [threading.Event(), tidy(ids)], "no answer"),
    ],
)
def test_a_bad_or_late_answer_changes_nothing_and_is_reported(space, ids, compact, reply, cause):
    entries, reply = space.store.entries(), reply(ids)
    done = compact(reply, timeout=1 if isinstance(reply, list) else 60)
    assert cause in done.failures[0] and space.store.entries() == entries
    assert (done.run, done.after) == (None, 8) and space.traces.events()[0]["failures"] == 1


@pytest.mark.parametrize("change", ["edit", "pin", "erase", "repeat"])
def test_a_group_that_changed_meanwhile_is_left_and_the_others_are_not(space, ids, compact, change):
    write(space, COPIES, EIGHT)
    changes = {
        "edit": lambda: space.store.edit(ids[1], "Lives in Bern."),
        "pin": lambda: space.store.edit(ids[3], pin=True),
        "erase": lambda: space.store.erase(entry=ids[0]),
        "repeat": lambda: write(space, ["Wants email."]),
    }
    meanwhile = []

    def reply(request):
        changes[change]()  # This would hang if a transaction were open.
        meanwhile.extend(space.store.entries(context=SEVEN))
        return tidy(ids)

    done = compact(reply, answer())
    assert len(done.failures) == len(done.changes) == len(space.store.entries(context=EIGHT)) == 1
    assert space.store.entries(context=SEVEN) == meanwhile


@pytest.mark.slow
def test_the_command_shows_its_plan_and_asks(sample):
    for text in COPIES:
        cli("remember", "support", text, "--context", "contract_id=88", cwd=sample)
    command = "store", "compact", "customer-notes"
    assert "from 3 entries to 1" in cli(*command, "--dry-run", cwd=sample).stdout
    declined = cli(*command, cwd=sample, stdin="n\n", code=1).stderr
    assert all(text in declined for text in [*COPIES, "contract_id=88", "Nothing was changed"])
    assert cli_json(*command, cwd=sample, stdin="y\n")["after"] == 1
    assert "Nothing was compacted" in cli(*command, cwd=sample).stdout
