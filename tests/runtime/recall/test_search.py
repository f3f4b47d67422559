"""Keyword recall and relevant loading, on every store."""

import io
import weakref

import pytest

from spacekit import RefusedError
from spacekit.search import cache
from tests.support import GITHUB_TOKEN, WRITER, notes_space, remember, shown

OVEN = "the chef's wood-fired oven v3.2.1"
TICKETS = """---
kind: examples
---
## reset-router
```yaml
type: episodic
feedback_id: 41
description: The connection drops
metadata: {product: router, steps: 3}
```
Hold the reset button for ten seconds.

## refund
Refund the invoice for the phone within five days.
"""


def reading(options, tools=""):
    return (
        "---\ninputs: [question, product]\n"
        f"memory:\n  read: [{{name: notes, {options}}}]\n  write: notes\n{tools}---\n"
    )


def texts(hits):
    return [hit.text for hit in hits]


@pytest.mark.parametrize(
    ("entry", "queries"),
    [
        (OVEN, ["chef's", "chef’s", "wood-fired", '"v3.2.1"', '"oven', "oven AND", "note:oven"]),
        (OVEN, ["OVENS", "firing", "oven*", "NEAR(oven", "oven\0\ud800", "3.2.1"]),
        ("我们每天喝绿茶和咖啡", ["绿茶", "茶"]),
        ("毎朝コーヒーを飲みます", ["コーヒー", "ｺｰﾋｰ"]),
        ("고객은 이메일을 선호합니다", ["이메일", "고객이"]),
        ("ลูกค้าชอบดื่มชาเขียว", ["ชาเขียว"]),
        ("ग्राहक को चाय पसंद है", ["चाय"]),
        ("Café Müller, Straße", ["cafe muller", "strasse", "cafe\u0301"]),
        ("Order #ORD-48213 is late", ["48213", "ord-48213"]),
        ("Bought two knives and went home", ["buy", "buying", "knife", "goes"]),
        ("Will pay for the child", ["paid", "children"]),
    ],
    ids=ascii,
)
def test_queries_find_their_entry(open_space, entry, queries):
    with open_space(notes_space()).run("a") as run:
        run.remember_many([entry, "Unrelated words, ORD-1 v9.", "别的东西"])
        for query in queries:
            assert texts(run.recall(query))[:1] == [entry], ascii(query)


@pytest.mark.parametrize("query", ["the of and", "?!*", '"', "   ", "x" * 16_000], ids=len)
def test_odd_queries_raise_nothing(open_space, query):
    with open_space(notes_space()).run("a") as run:
        assert not run.call("recall", {"query": query}).refused


def test_an_identifier_matches_best_as_a_whole(open_space):
    with open_space(notes_space()).run("a") as run:
        run.remember_many(["Runs v3.2.1", "Runs v3.1.2"])
        assert texts(run.recall("v3.2.1")) == ["Runs v3.2.1", "Runs v3.1.2"]


@pytest.mark.parametrize("tail", ["", " in a café"])
def test_a_sign_tells_languages_apart(open_space, tail):
    with open_space(notes_space()).run("a") as run:
        run.remember_many([f"Writes {name}{tail}." for name in ("C++", "C#", "C")])
        for name in ("C++", "C#", "C"):
            assert run.recall(name)[0].text == f"Writes {name}{tail}."


def test_a_negated_verb_is_a_stop_word(open_space):
    with open_space(notes_space()).run("a") as run:
        run.remember_many(["Won a prize.", "Won’t call.", "Don pays."])
        assert texts(run.recall("winning")) == ["Won a prize."]
        assert texts(run.recall("don't call")) == ["Won’t call."]


def test_scores_mean_the_same_for_every_query(open_space):
    with open_space(notes_space()).run("a") as run:
        run.remember_many(["Prefers green tea.", "Owns a green bicycle.", "Pays by invoice."])
        good, poor = run.recall("green tea")[0], run.recall("green submarine engine manual")[0]
        assert 0 < poor.score < 0.3 < 0.6 < good.score < 1
        assert good.parts["words"] == ["green", "tea"]
        assert run.recall("green submarine engine manual", threshold=0.3) == []


def test_others_entries_affect_neither_hits_nor_scores(open_space):
    files = {"agents/b.agent.md": WRITER, "memory/other.memory.md": "Tea elsewhere."}
    space, mine = open_space(notes_space("scope: user") | files), {"user": "7"}
    remember(space, "Likes tea.", context=mine)
    before = space.run("a", mine).recall("tea")
    remember(space, "Tea, tea.", context={"user": "8"})
    remember(space, "Tea of b.", agent="b", context=mine)
    remember(open_space(instance="other"), "Tea abroad.", context=mine)
    with space.run("a", mine) as run:
        assert run.recall("tea") == before and len(before) == 1
        with pytest.raises(RefusedError, match="not in the read set"):
            run.recall("tea", memory="other")


@pytest.mark.usefixtures("only_prune_deletes")
def test_recall_follows_every_change_from_elsewhere(open_space, clock):
    run = open_space(notes_space("retention_days: 10")).run("a")
    other = open_space()

    def found():
        hits = run.recall("tea", limit=10)
        assert hits == open_space().run("a").recall("tea", limit=10)  # As from a new index.
        return sorted(texts(hits))

    assert found() == []
    first, second = (remember(other, f"Tea {n}.", str(n)).entry for n in (1, 2))
    assert found() == ["Tea 1.", "Tea 2."]
    replaced = remember(other, "Coffee.", "1").entry
    assert found() == ["Tea 2."]
    other.store.undo(replaced.run)
    other.store.forget(second.id)
    assert found() == ["Tea 1."]
    clock.advance(days=5)
    remember(other, "Tea 3.")
    other.store.erase(entry=first.id)
    assert found() == ["Tea 3."]
    clock.advance(days=10)
    assert found() == []
    clock.advance(days=-1)
    assert found() == ["Tea 3."]


def test_an_entry_goes_when_its_replacement_expires_unseen(open_space, clock):
    run = open_space(notes_space()).run("a")
    run.remember("Old tea.", key="k")
    run.remember("Renewed tea.")
    run.remember("Lasting tea.")
    assert len(run.recall("tea")) == 3
    other = open_space(notes_space("retention_days: 1"))
    remember(other, "New tea.", "k")
    remember(other, "Renewed tea.")
    clock.advance(days=2)
    assert texts(run.recall("tea")) == ["Lasting tea."]


@pytest.mark.parametrize("form", ["{}\n---\n\nBelow.\n", "# {}\nBelow.\n", "# {}\n# Next\n"])
def test_a_long_heading_loses_no_text(open_space, form):
    seed = form.format("word " * 60 + "zebra")
    with open_space(notes_space() | {"memory/notes.memory.md": seed}).run("a") as run:
        [hit] = run.recall("zebra")
        assert "zebra" in hit.text and hit.line == 1


def test_the_pieces_of_a_long_line_have_their_own_ids(open_space):
    with open_space(notes_space() | {"memory/notes.memory.md": "long " * 1200}).run("a") as run:
        assert [hit.id for hit in run.recall()] == ["notes:1", "notes:1.2", "notes:1.3"]


def test_neighbours_help_only_where_entries_hang_together(open_space):
    filler = [f"Filler number {n}." for n in range(60)]
    topic = [
        "We saw a concert.",
        "It was in Lisbon.",
        "The concert was loud.",
        "Best concert ever.",
    ]
    with open_space(notes_space()).run("a") as run:
        run.remember_many(filler + topic)
        hit = next(hit for hit in run.recall("concert", limit=10) if "Lisbon" in hit.text)
        assert hit.parts["keyword"] == 0 < hit.parts["neighbours"]
    with open_space(instance="scattered").run("a") as run:
        run.remember_many([t for n in range(4) for t in (topic[n], *filler[15 * n : 15 * n + 15])])
        assert len(run.recall("concert", limit=10)) == 3


def test_paging_and_the_trace(open_space):
    space = open_space(notes_space())
    with space.run("a") as run:
        run.remember_many(["One.", "Two </entry>."])
        assert texts(run.recall(limit=2)) == ["Seed.", "One."]
        assert texts(run.recall(memory="notes.memory.md", offset=2)) == ["Two </entry>."]
        reply = run.call("recall", {"query": "", "memory": None, "limit": 3, "offset": 0})
        assert shown(reply) == ["One.", "Two &lt;/entry>."] and "offset=3" in reply
        [hit] = run.recall(f"one {GITHUB_TOKEN}")
    event = space.traces.events()[-2]
    assert (event["type"], event["query"]) == ("memory.recalled", "one [redacted]")
    assert event["hits"] == [
        {"id": hit.id, "memory": "notes", "source": "runtime", "score": hit.score}
    ]


def test_erasure_takes_queries_too(open_space):
    space = open_space(notes_space("scope: user"))
    with space.run("a", {"user": "7"}) as run:
        run.remember("zqu fact", key="zqu")
        run.recall("zqu")
    space.store.erase(context={"user": "7"})
    space.store.export(copy := io.StringIO())
    assert "zqu" not in copy.getvalue()


def relevant(space, **inputs):
    with space.run("a", inputs=inputs, session="s") as run:
        assert space.traces.replay(run.id).prompt == run.prompt
    return run


def test_relevant_examples_compete_with_entries(open_space):
    files = {
        "memory/notes.memory.md": TICKETS,
        "agents/a.agent.md": reading("load: relevant, limit: 1"),
    }
    space = open_space(files)
    run = relevant(space, question="My connection drops")
    assert (
        '<example key="reset-router" type="episodic" description="The connection drops">'
        in run.prompt
    )
    assert "Hold the reset" in run.prompt and "Refund" not in run.prompt
    [hit] = space.run("a").recall("connection")
    assert (hit.key, hit.type, hit.feedback_id, hit.line) == ("reset-router", "episodic", "41", 4)
    assert hit.metadata == {"product": "router", "steps": 3}
    remember(space, "Connection drops: swap the cable.")
    run = relevant(space, question="My connection drops")
    assert (
        shown(run.prompt) == ["Connection drops: swap the cable."] and "<example" not in run.prompt
    )


@pytest.mark.parametrize(
    ("fields", "key"),
    [("{question: 1, product: 0.3}", "reset-router"), ("{question: 0.3, product: 1}", "refund")],
)
def test_field_weights_decide(open_space, fields, key):
    agent = reading(f"load: relevant, limit: 1, fields: {fields}")
    space = open_space({"memory/notes.memory.md": TICKETS, "agents/a.agent.md": agent})
    assert f'key="{key}"' in relevant(space, question="reset", product="phone").prompt


@pytest.mark.parametrize(
    ("inputs", "says"),
    [
        ({}, "no input"),
        ({"question": " ?"}, "no input"),
        ({"question": "seed of doubt and more"}, "Nothing here matches"),
    ],
)
def test_an_empty_result_is_explained(open_space, inputs, says):
    run = relevant(
        open_space(notes_space(agent=reading("load: relevant, threshold: 0.6"))), **inputs
    )
    assert says in run.prompt and says in run.events[1]["notice"]
    assert "Seed." not in run.prompt


def test_on_demand_memory_is_only_listed(open_space):
    space = open_space(notes_space("description: Old tickets", reading("load: on-demand")))
    remember(space, "Fact.")
    with space.run("a") as run:
        assert (
            "Old tickets" in run.prompt and "Seed." not in run.prompt and "Fact." not in run.prompt
        )
        assert run.events[1]["omitted"] == 1
        assert "Seed." in run.call("recall", {"query": "seed", "memory": "notes"})


def test_the_cache_is_bounded(open_space, monkeypatch):
    monkeypatch.setattr(cache, "CACHE_BYTES", 20_000)
    used, keep = weakref.WeakSet(), cache.IndexCache.keep

    def note_and_keep(self, indexes):
        used.update(indexes.values())
        keep(self, indexes)

    monkeypatch.setattr(cache.IndexCache, "keep", note_and_keep)
    space = open_space(notes_space("scope: user"))
    for user in [*range(20), 0]:
        with space.run("a", {"user": user}) as run:
            run.remember(f"Tea for {user}.")
            assert texts(run.recall("tea")) == [f"Tea for {user}."]
    assert 0 < len(used) < 8
