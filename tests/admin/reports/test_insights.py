import json
import random

import pytest

from spacekit import NotFoundError, RefusedError, Space
from spacekit.admin.reports import alike_texts
from tests.support import (
    cli,
    everything,
    json_lines,
    notes_space,
    remember,
    snapshot,
    with_options,
    write_files,
)

BUG = [
    "CSV export fails with a timeout on large reports.",
    "Exporting large reports to CSV times out.",
    "The CSV export times out for big reports.",
]
OTHERS = ["Lives in Berlin.", "Wants invoices on paper.", "Asked for large print in reports."]
SEED = "# Refunds\nRefunds take a week.\n\n# Hours\nWe open at nine.\n\n# Pets\nDogs are welcome.\n"


def seeded(options="load: on-demand", settings="", seed=SEED):
    memory = f"---\nscope: user\n{settings}---\n{seed}"
    return {"memory/notes.memory.md": memory, "agents/a.agent.md": with_options(options)}


def recall(space, query, user="u1", agent="a", prompt=True, **options):
    with space.run(agent, {"user": user}, prompt=prompt) as run:
        return run.recall(query, **options)


def counted(groups):
    return [(group.text, group.scopes, group.count) for group in groups]


def unused(found):
    return [passage.headings[-1] for passage in found.unused_passages]


def test_one_bug_in_three_wordings_is_one_group(open_space):
    space = open_space(notes_space("scope: user"))
    for user in range(24):
        remember(space, BUG[user % 3], context={"user": f"u{user}"})
    for text in OTHERS:
        remember(space, text, context={"user": "u1"})
    before = everything(space)
    found = space.insights("notes")
    [group] = found.facts
    assert (group.scopes, group.count, sorted(group.wordings)) == (24, 24, sorted(BUG))
    assert (found.entries, found.scopes) == (27, 24) and everything(space) == before
    assert space.insights("notes", min_scopes=25).facts == []
    assert space.insights("notes", min_scopes=1, limit=1).omitted["facts"] == 3
    assert space.for_instance("other").insights("notes").entries == 0


@pytest.mark.parametrize("weights", [(8, 8, 8), (15, 3, 6), (2, 2, 20), (1, 22, 1), (10, 4, 10)])
def test_wordings_meet_whichever_is_the_most_common(weights):
    assert len(alike_texts.groups_of(BUG, weights)) == 1


def test_wordings_that_share_only_their_subject_meet_and_other_facts_do_not():
    bug = [
        "CSV export times out on large reports.",
        "Exporting a big report to CSV hangs and then fails.",
        "Customer cannot download the CSV file: the export gives a timeout error.",
    ]
    others = ["Lives in Oslo.", "Lives in Bonn.", "Customer prefers calls before noon on weekdays."]
    texts = [*bug, *others, "Customer prefers paper invoices by post."]
    assert sorted(map(sorted, alike_texts.groups_of(texts, [4] * 7))) == [
        [0, 1, 2],
        [3],
        [4],
        [5],
        [6],
    ]


def test_likeness_does_not_chain_unrelated_facts():
    texts = [" ".join(f"w{n}x" for n in range(at, at + 6)) for at in range(0, 60, 2)]
    assert max(map(len, alike_texts.groups_of(texts, [3] * len(texts)))) <= 7


def test_a_fact_is_found_among_many_with_few_comparisons(monkeypatch):
    compared, likeness, chance = [], alike_texts.likeness, random.Random(1)
    monkeypatch.setattr(alike_texts, "likeness", lambda *two: compared.append(1) or likeness(*two))
    words = [f"w{n}x" for n in range(500)] + " ".join(BUG).split()
    texts = [f"{BUG[n % 3]} Ticket {n}." for n in range(24)]
    texts += [" ".join(chance.sample(words, 8)) for _ in range(3000)]
    assert set(max(alike_texts.groups_of(texts, [1] * len(texts)), key=len)) >= set(range(24))
    assert len(compared) < 16 * len(texts)


def test_only_live_entries_count_and_each_scope_value_once(open_space, clock):
    files = notes_space("scope: user")
    space = open_space(files | {"agents/b.agent.md": files["agents/a.agent.md"]})
    for agent in "ab":
        remember(space, "Likes tea.", agent=agent, context={"user": "u1"})
    clock.advance(days=1)
    with space.run("a", {"user": "u2"}) as run:
        run.forget(run.remember("Was forgotten.").entry.id)
        run.remember("Has expired.", retention_days=1)
        later = run.remember("Owns a dog.").entry.stated
    clock.advance(days=2)
    both = [("Likes tea.", 1, 2), ("Owns a dog.", 1, 1)]
    assert counted(space.insights("notes", min_scopes=1).facts) == both
    assert counted(space.insights("notes", since=later, min_scopes=1).facts) == both[1:]


def test_neither_scope_values_nor_erased_text_appear(open_space):
    space = open_space(seeded())
    for user in "ann", "bob":
        recall(space, f"parking of {user}", user)
        remember(space, f"{user.title()}'s annual plan lapsed.", context={"user": user})
    with space.run("a", {"user": "eve"}) as run:
        run.remember("Keeps a zebra.")
        run.recall("giraffe")
        space.store.erase(context={"user": "eve"})
        run.recall("okapi")
        found = space.insights("notes", min_scopes=1)
    assert counted(found.facts) == [("<user>'s annual plan lapsed.", 2, 2)]
    assert counted(found.missed_queries) == [("parking of <user>", 2, 2)]


def test_which_recalls_count_as_missed(open_space, clock):
    other = {
        "memory/more.memory.md": "More.",
        "agents/b.agent.md": "---\nmemory: {read: more}\n---\n",
    }
    space = open_space(seeded() | other)
    recall(space, "too early")
    clock.advance(days=400)
    recall(space, "parking fees")
    recall(space, "parking fees", "u2", prompt=False)
    recall(space, "fees for parking cars", "u2", memory="notes")
    for prompt in True, False:
        recall(space, "another memory", agent="b", prompt=prompt)
    with space.run("a", {"user": "u1"}) as run:
        assert run.recall("refunds") and not run.recall("refunds", offset=5)
        assert not run.get("key") and not run.similar("Nothing like it.")
    found = space.insights("notes", since="2031-01-01")
    assert counted(found.missed_queries) == [("parking fees", 2, 3)]
    assert unused(found) == ["Hours", "Pets"]


def test_inputs_that_matched_nothing(open_space):
    files = seeded("load: relevant, fields: {question: 1}")
    agent = files["agents/a.agent.md"].replace("memory:", "inputs: [question, name]\nmemory:")
    space = open_space(files | {"agents/a.agent.md": agent})
    for question in "Any refunds?", "Where is the parking?", "":
        space.run("a", {"user": "u1"}, {"question": question, "name": "Ann"}).close()
    found = space.insights("notes")
    assert counted(found.missed_queries) == [("Where is the parking?", 1, 1)]
    assert (found.searches, unused(found)) == (2, ["Hours", "Pets"])


def test_passages_are_followed_through_edits_and_renames(open_space, root):
    space = open_space(seeded())
    remember(space, "Likes tea.", context={"user": "u1"})
    assert recall(space, "refunds") and recall(space, "dogs") and not recall(space, "parking")
    seed = "# New\nNew text.\n\n" + SEED.replace("welcome", "banned")
    moved = seeded(settings="renamed_from: notes\n", seed=seed)
    (root / "memory/notes.memory.md").unlink()
    agent = moved["agents/a.agent.md"].replace("notes", "facts")
    write_files(root, {"memory/facts.memory.md": moved["memory/notes.memory.md"]})
    write_files(root, {"agents/a.agent.md": agent})
    found = space.insights("facts")
    assert (unused(found), found.unused_passages[0].line) == (["New", "Hours", "Pets"], 6)
    assert (found.entries, counted(found.missed_queries)) == (1, [("parking", 1, 1)])


def test_a_seed_that_is_shown_whole_is_not_unseen(open_space):
    space = open_space(seeded("load: full"))
    space.run("a", {"user": "u1"}).close()
    assert space.insights("notes").unused_passages == []
    recall(space, "refunds")
    found = space.insights("notes")
    assert (found.shown_whole, unused(found)) == (2, ["Hours", "Pets"])


def test_hits_that_name_only_a_line_are_counted_apart(open_space, root):
    with Space.open(write_files(root, seeded()), ":memory:") as earlier:
        recall(earlier, "refunds")
        records = json_lines(everything(earlier))
    for record in records:
        for hit in record.get("data", {}).get("hits", ()):
            del hit["passage"]
    space = open_space()
    space.store.import_(map(json.dumps, records))
    assert space.insights("notes").unplaced_hits == 1


def test_the_command_writes_nothing_and_is_safe_for_a_terminal(root):
    before = snapshot(write_files(root, seeded()))
    assert "0 entries" in cli("insights", "notes", cwd=root).stdout and snapshot(root) == before
    with Space.open(root) as space:
        remember(space, "Red \x1b[31m\u202etext\nFake line", context={"user": "u1"})
        recall(space, "\x1b]0;title\x07")
        with pytest.raises(NotFoundError):
            space.insights("nots")
        for wrong in {"limit": 0}, {"min_scopes": "5"}, {"since": "soon"}:
            with pytest.raises(RefusedError):
                space.insights("notes", **wrong)
    printed = cli("insights", "notes", "--min-scopes", 1, "--since", "1d", cwd=root).stdout
    assert r"Red \x1b[31m\u202etext Fake line" in printed and "\x1b" not in printed
    assert "memory/notes.memory.md:5  Refunds: Refunds take a week." in printed


@pytest.mark.parametrize(
    ("fact", "opposite"),
    [
        ("Prefers email.", "Does not want email."),
        ("Likes the CSV export.", "Doesn’t like the CSV export."),
        ("Receives the weekly newsletter.", "Opted out of the weekly newsletter."),
        ("Wants invoices by email, not by post.", "Wants invoices by post, not by email."),
        ("Can log in to the portal.", "Cannot log in to the portal."),
        ("Is satisfied with the router speed.", "Is dissatisfied with the router speed."),
        ("Möchte Rechnungen per Post.", "Möchte keine Rechnungen per Post."),
        ("喜欢用电子邮件联系", "不喜欢用电子邮件联系"),
    ],
)
def test_a_fact_and_its_negation_are_two_facts(open_space, fact, opposite):
    space = open_space(seeded())
    for user in range(11):
        remember(space, fact if user < 5 else opposite, context={"user": f"u{user}"})
    assert counted(space.insights("notes").facts) == [(opposite, 6, 6), (fact, 5, 5)]
