"""What reaches a model with nothing set, by the real embedding model."""

import io
import json
from itertools import product

import pytest

from spacekit import Space
from tests.runtime.recall.test_semantic import vectors_in
from tests.support import notes_space, shown, texts, with_options, write_files

pytestmark = pytest.mark.usefixtures("default_model")

PEOPLE = ["Ada", "Boris", "Chen", "Dana", "Emil", "Farah", "Gus", "Hana", "Ivo", "Jo"]
DOINGS = [
    *("repainted the garden fence", "joined a chess club", "fixed a squeaking bicycle brake"),
    *("wrote a poem about winter", "renewed the library card", "watched a film about whales"),
    *("sorted the tax papers", "bought new hiking boots", "practised scales on the violin"),
    "took the cat to the vet",
]
MOODS = ["and was pleased with how it went", "although it took ages", "with help from a friend"]
NOTES = [f"{who} {did} {how}." for how, did, who in product(MOODS, DOINGS, PEOPLE)]


@pytest.fixture
def holding(root):
    def open_with(facts, options=""):
        write_files(root, notes_space(agent=with_options(options)))
        space = Space.open(root, ":memory:")
        space.run("a", prompt=False).remember_many(facts)
        return space

    return open_with


def test_an_old_fact_is_shown_when_the_question_depends_on_it(holding):
    space = holding(["Has a severe nut allergy.", *NOTES])
    with space.run("a", inputs={"question": "What should I order in Bangkok?"}) as run:
        assert "Has a severe nut allergy." in shown(run.prompt) and run.events[1]["omitted"]
        assert run.events[1]["mode"] == "hybrid"
        assert space.traces.replay(run.id).prompt == run.prompt


def test_recall_gives_a_fact_with_its_correction(holding):
    lyon = {"text": "Moved to Lyon.", "stated": "2025-06-01", "metadata": {"from": "chat"}}
    berlin = {"text": "Lives in Berlin.", "stated": "2024-01-01", "metadata": {"from": "crm"}}
    run = holding([berlin, lyon, *NOTES]).run("a", prompt=False)
    old, new = run.recall("Where do they live?", 2)
    assert (old.text, new.text) == ("Lives in Berlin.", "Moved to Lyon.")
    assert new.parts["may_correct"] == old.id
    reply = run.call("recall", {"query": "Where do they live?"})
    assert "2024-01-01" in reply and "2025-06-01" in reply
    assert texts(run.recall("Where do they live?", until="2025-01-01")) == ["Lives in Berlin."]
    assert texts(run.recall("Where do they live?", where={"from": "crm"})) == ["Lives in Berlin."]


@pytest.mark.parametrize("load", ["auto", "full", "relevant", "on-demand"])
@pytest.mark.parametrize("options", [{}, {"session": "s"}, {"max_characters": 1500}], ids=str)
def test_a_pin_comes_with_its_correction(holding, load, options):
    facts = [{"text": "Is vegetarian.", "pin": True}, "Eats meat again.", *NOTES[:60]]
    space = holding(facts, f"load: {load}, budget: 900")
    with space.run("a", inputs={"question": "Who plays chess?"}, **options) as run:
        assert shown(run.prompt)[:2] == ["Is vegetarian.", "Eats meat again."]
        assert "correction" in run.events[1]["chosen"].values() and run.events[1]["omitted"]


def test_a_running_session_is_shown_the_correction_of_what_it_keeps(holding):
    space = holding([*NOTES[:60], "Lives in Berlin."], "budget: 1500")
    with space.run("a", session="s") as run:
        run.remember("Moved to Lyon.")
    prompt = space.preview("a", inputs={"question": "Where do they live?"}, session="s")
    assert {"Lives in Berlin.", "Moved to Lyon."} <= set(shown(prompt))


@pytest.mark.parametrize(
    "query",
    [
        *("ok, can you do that?", "Sounds good, go ahead", "thanks!", "?!"),
        *("What is the boiling point of tungsten?", "Wie ist das Wetter in der Stadt?"),
    ],
)
def test_a_query_that_nothing_bears_on_finds_nothing(holding, query):
    german = ["Das ist der Hund, der in der Küche schläft.", "Wie immer ist das Paket in der Post."]
    space = holding([*NOTES[:60], *german, "Says that you can do it, OK?"], "budget: 1000")
    assert space.run("a", prompt=False).recall(query) == []
    assert len(shown(space.preview("a", inputs={"question": query}))) > 5


def test_an_identifier_is_found_in_a_long_query(holding):
    run = holding(["ORD-48213 was refunded.", *NOTES[:60]]).run("a", prompt=False)
    query = "Refactor the parser, split its lexer into modules, benchmark the compiler. " * 4
    assert texts(run.recall(f"{query} See ORD-48213."))[0] == "ORD-48213 was refunded."


@pytest.mark.parametrize(
    ("facts", "query"),
    [
        (["ลูกค้าแพ้ถั่วลิสง", "ลูกค้าอยู่ที่เชียงใหม่", "ชอบกาแฟดำ"], "ใครแพ้ถั่วลิสง"),
        (["Hat eine Erdnussallergie.", "Wohnt in Köln.", "Mag Tee."], "Wer wohnt in Köln?"),
        (
            ["Asuu Helsingissä.", "Juo mielellään kahvia.", "Omistaa koiran."],
            "Kuka perheestä omistaa koiran?",
        ),
    ],
)
def test_another_language_is_searched_as_by_keyword(holding, facts, query):
    run = holding(facts).run("a", prompt=False)
    assert run.recall(query) == run.recall(query, mode="keyword") != []
    assert run.similar("กาแฟเย็น" if "ถ" in query else "Fährt mit dem Rad zur Arbeit.") == []


def test_the_writer_is_told_what_its_fact_may_make_untrue(holding):
    space = holding(["Uses an iPhone 12.", *NOTES[:60]])
    with space.run("a") as run:
        reply = run.call("remember", {"text": "Switched to a Pixel running Android."})
        assert shown(reply) == ["Uses an iPhone 12."] and "`replaces`" in reply
        assert shown(run.call("remember", {"text": "Invoices are due within thirty days."})) == []
        assert "Uses an iPhone 12." in texts(run.similar("Has a new smartphone."))
    assert len(space.store.entries()) == 63


def test_moving_in_embeds_what_it_brings(open_space, store):
    space = open_space(notes_space(agent=with_options("")))
    lines = "".join(json.dumps({"text": text}) + "\n" for text in NOTES[:5])
    space.store.remember_from("a", io.StringIO(lines), dry_run=True)
    assert vectors_in(store) == 0
    space.store.remember_from("a", io.StringIO(lines))
    assert vectors_in(store) == 5


@pytest.mark.parametrize(
    ("fact", "query"),
    [
        ("Plays chess and goes rock climbing at weekends.", "hobbies?"),
        ("Never eats meat.", "vegan"),
        ("Studied physics at MIT.", "MIT"),
        ("Needs a nanny on Fridays.", "child care"),
    ],
)
def test_rare_words_and_names_are_still_english(holding, fact, query):
    hits = holding([fact, "Pays by invoice."]).run("a", prompt=False).recall(query)
    hit = next(hit for hit in hits if hit.source == "runtime")
    assert hit.text == fact and "semantic" in hit.parts


@pytest.mark.parametrize("versions", [3, 7, 30])
def test_a_fact_that_changed_often_comes_with_its_latest_version(holding, versions):
    facts = [f"The project runs on Python 3.{minor}." for minor in range(versions)]
    run = holding([*facts, *NOTES[:20]]).run("a", prompt=False)
    assert facts[-1] in texts(run.recall("Which Python version does the project run on?", 2))


def test_a_models_remember_does_not_wait_for_many_texts_to_be_embedded(holding, monkeypatch):
    space = holding(["Lives in Bonn.", *NOTES])
    monkeypatch.setattr("spacekit.runtime.recall.modes.SECONDS_TO_EMBED", -1)
    with space.run("a", prompt=False) as run:
        assert shown(run.call("remember", {"text": "Lives in Oslo."})) == ["Lives in Bonn."]
        assert "no time to embed" in run.warnings[0]
