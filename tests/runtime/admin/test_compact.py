"""`store.compact`, with no model and against a mock of a model's server, on every store."""

import threading
from datetime import timedelta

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
)

COPIES = ["Prefers email.", "prefers  EMAIL", "Prefers email!"]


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
    assert shown(prompt_of(space, context=SEVEN))[-2:] == ["Prefers email!", "Last."]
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


def test_sessions_stay_apart_unless_they_are_ignored(space):
    for number in (0, 1):
        write(space, [COPIES[number]], session=f"s{number}")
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


def test_pins_metadata_and_retention_are_kept(open_space, clock):
    space = open_space(notes_space("scope: user\nretention_days: 30"))
    [pinned] = write(space, [{"text": "Is blind.", "pin": True, "metadata": {"a": 1}}])
    write(space, ["Again.", "Brief.", {"text": "Tea.", "metadata": {"n": 1}}])
    clock.advance(days=10)
    later = [
        "again",
        {"text": "is blind", "metadata": {"b": 2}},
        {"text": "tea", "metadata": {"n": 2}},
    ]
    later += [{"text": text, "retention_days": 1} for text in ("brief", "IS BLIND")]
    again, *_, brief, _ = write(space, later)
    clock.advance(seconds=5)
    sooner, apart = space.store.compact("notes").warnings
    assert "1 merged entry expires sooner" in sooner and "3 copies stay apart" in apart
    left = {entry.text: entry for entry in space.store.entries()}
    assert (left["again"].expires, left["brief"].expires) == (again.expires, brief.expires)
    assert left["Is blind."] == pinned and len(left) == 7
    clock.advance(days=2)
    space.store.compact("notes")
    [merged] = space.store.entries(words="blind")
    assert (merged.id, merged.pinned, merged.metadata) == (pinned.id, True, {"a": 1, "b": 2})
    assert merged.expires == pinned.expires + timedelta(10)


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
        (lambda ids: "Sure!", "malformed"),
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


def test_the_command_shows_its_plan_and_asks(sample):
    for text in COPIES:
        cli("remember", "support", text, "--context", "contract_id=88", cwd=sample)
    command = "store", "compact", "customer-notes"
    assert "from 3 entries to 1" in cli(*command, "--dry-run", cwd=sample).stdout
    declined = cli(*command, cwd=sample, stdin="n\n", code=1).stderr
    assert all(text in declined for text in [*COPIES, "contract_id=88", "Nothing was changed"])
    assert cli_json(*command, cwd=sample, stdin="y\n")["after"] == 1
    assert "Nothing was compacted" in cli(*command, cwd=sample).stdout
