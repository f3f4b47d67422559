"""What keyword search takes for the same word, and what a seed says about itself."""

import pytest

from tests.support import notes_space, texts, with_options

OTHERS = ["Owns a green bicycle.", "Lives near the harbour.", "Заказ готов.", "别的东西"]


def found(open_space, entries, query):
    with open_space(notes_space()).run("a") as run:
        run.remember_many([*entries, *OTHERS])
        return run.recall(query)


@pytest.mark.parametrize(
    ("entry", "query"),
    [
        ("calculateInvoiceTotal", "invoice total"),
        ("parseHTTPResponse", "http response"),
        ("The invoice total", "invoiceTotal"),
        ("calculate_invoice_total", "calculateInvoiceTotal"),
        ("signoff", "sign-off"),
        ("email", "e-mail"),
        ("Wi-Fi", "wifi"),
        ("Wi‑Fi", "wifi"),
        ("todo", "her to-do"),
        ("We run PostgreSQL on Kubernetes.", "postgres"),
        ("We run postgresql on kubernetes.", "postgres"),
        ("We run PostgreSQL on Kubernetes.", "kuberntes"),
        ("по электронной почте", "электронная почта"),
        ("بالبريد", "البريد"),
        ("die Rechnungen", "Rechnung"),
        ("faturası", "fatura"),
        ("Frau Jäger", "Jaeger"),
        ("Frau Jaeger", "Jäger"),
        ("Herr Bär", "baer"),
        ("Herr Bar", "BÄR"),
        ("ชอบชาเขียว", "ชา"),
        ("ชอบดื่มนม", "นม"),
        ("IT is on floor 2", "IT"),
        ("Will is here", "Will"),
    ],
    ids=ascii,
)
def test_another_form_is_found(open_space, entry, query):
    [hit] = found(open_space, [entry], query)
    assert hit.text == entry and hit.parts["words"]


@pytest.mark.parametrize(
    ("first", "second", "query"),
    [
        ("We run postgres on bare metal.", "We run PostgreSQL on Kubernetes.", "postgres"),
        ("We run kuberntes in the old lab.", "We run PostgreSQL on Kubernetes.", "kuberntes"),
        ("Check the invoice total.", "Call calculateInvoiceTotal.", "invoice total"),
        ("Mua bàn mới", "Mua bán mới", "bàn"),
        ("Will is allergic to nuts.", "Sam is allergic.", "What is Will allergic to?"),
        ("Will is allergic to nuts.", "Sam will be allergic.", "Will's allergic reaction"),
        ("The IT budget", "The HR budget", "IT budget"),
        ("The IT budget", "The HR budget", "IT BUDGET"),
        ("The IT budget", "It budget", "the IT budget"),
        ("kim.lee@example.org", "lee.kim@example.org", "kim.lee@example.org"),
        ("4.1.10", "4.10.1", "4.1.10"),
        ("4.1.10", "4.10.1", "v4.1.10"),
        ("v4.1.10", "v4.10.1", "4.1.10"),
    ],
    ids=ascii,
)
def test_the_exact_match_comes_first(open_space, first, second, query):
    hits = found(open_space, [first, second], query)
    assert texts(hits) == [first, second] and hits[0].score > hits[1].score


@pytest.mark.parametrize(
    "query",
    ["quantum chromodynamics", "team", "contact", "winter nation", "night", "Will it?", "4712"],
)
def test_a_query_with_nothing_in_common_finds_nothing(open_space, query):
    entries = ["Likes tea.", "Signed contract 4711.", "The printer is at the station, by a light."]
    assert found(open_space, entries, query) == []


def test_a_query_in_capitals_has_its_stop_words(open_space):
    assert texts(found(open_space, ["IT IS LATE.", "Likes tea."], "IS IT TEA")) == ["Likes tea."]


def test_copies_give_one_hit_and_leave_room_for_other_facts(open_space):
    copies = ["Likes green tea.", "likes green tea", "Likes green\ntea", "Likes  green tea."]
    other = "Cannot drink black tea after six in the evening."
    with open_space(notes_space()).run("a") as run:
        run.remember_many([other, *copies, "Likes green tea"])
        assert texts(run.recall("tea")) == ["Likes green tea", other]
        assert texts(run.recall("tea", 1, offset=1)) == [other]
        assert len(run.similar("Likes green tea!")) == 5 and len(run.recall(limit=10)) == 7


def test_texts_that_differ_in_case_or_marks_are_no_copies(open_space):
    facts = ["Use git branch -d.", "Use git branch -D.", "Use 100 Mb/s", "Use 100 MB/s"]
    facts += ["Use git add .", "Use git add", "Use 5!", "Use 5"]
    with (space := open_space(notes_space())).run("a") as run:
        run.remember_many(facts)
        assert sorted(texts(run.recall("git 100 5", 20))) == sorted(facts)
    assert space.store.compact("notes").changes == []


def test_a_key_or_metadata_makes_an_entry_no_copy(open_space):
    with open_space(notes_space()).run("a") as run:
        run.remember_many({"text": "Tea.", "key": key} for key in "ab")
        run.remember_many([{"text": "tea", "metadata": {"room": 1}}, "TEA"])
        assert len(run.recall("tea")) == 4


SEED = "## Returns\nGoods come back within a month.\n\n## Delivery\nParcels leave at noon.\n"


@pytest.mark.parametrize(
    ("name", "header"),
    [
        ("zebra-rules", ""),
        ("rules", "title: Zebra rules"),
        ("rules", "aliases: [Old rules, Zebras]"),
        ("rules", "tags: [zebra]"),
        ("rules", "description: All about the zebra"),
    ],
)
def test_a_seed_is_found_by_what_its_file_says_of_it(open_space, name, header):
    files = {
        f"memory/{name}.memory.md": f"---\n{header}\n---\n{SEED}",
        "memory/other.memory.md": SEED,
        "agents/a.agent.md": f"---\nmemory: {{read: [other, {name}]}}\n---\n",
    }
    with open_space(files).run("a") as run:
        [hit] = run.recall("zebra")
        assert (hit.memory, hit.headings, hit.parts["words"]) == (name, ("Returns",), ["zebra"])
        assert hit.parts["keyword"] == 0 < hit.parts["labels"]
        hits = run.recall("zebra parcels")
        assert [(h.memory, *h.headings) for h in hits] == [(m, "Delivery") for m in (name, "other")]


def test_an_edit_to_a_tag_is_searched_at_once(open_space):
    space = open_space(notes_space("tags: [zebra]", with_options("load: full")))
    assert texts(space.run("a").recall("zebra")) == ["Seed."]
    open_space(notes_space("tags: [giraffe]"))
    assert space.run("a").recall("zebra") == []
