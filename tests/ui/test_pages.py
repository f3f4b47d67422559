"""What the pages show of files and stores that are not in order, and what they refuse."""

import html
import re

import pytest
from starlette.testclient import TestClient

from spacekit import RefusedError, Space, StoreError
from spacekit.admin.store_admin import StoreAdmin
from spacekit.ui.access import links_for
from spacekit.ui.app import application
from spacekit.ui.wording import for_the_page
from tests.support import GITHUB_TOKEN, notes_space, remember, write_files

BASE = "http://127.0.0.1"
NOTES = {"memory": "notes", "agent": "a"}


def agent(memory, more=""):
    return f"---\nmemory: {{read: [{memory}], write: {memory}}}\n{more}\n---\n"


def client_of(space):
    link, *_ = links = links_for("kim", [], False)
    client = TestClient(application(space, links), BASE, headers={"origin": BASE})
    client.get(link.url(BASE))
    return client


def follow(client, page, label):
    """The page behind the first link whose text matches `label`."""
    href = re.search(rf'href="([^"]*)"[^>]*>[^<]*{label}', page.text)[1]
    return client.get(html.unescape(href))


def answer(question):
    """The fields that the confirming button sends."""
    fields = re.findall(r'type="hidden" name="(.*?)" value="(.*?)"', question.text)
    return {name: html.unescape(value) for name, value in fields}


@pytest.fixture
def space(root):
    write_files(root, notes_space("scope: []"))
    with Space.open(root) as space:
        yield space


def test_a_broken_or_missing_memory_says_what_to_do(space, root):
    client = client_of(space)
    write_files(root, notes_space("scope: ["))
    assert "The YAML is not valid" in client.get("/memories/notes").text
    (root / "memory/notes.memory.md").unlink()
    assert "take the memory out of its agents" in client.get("/memories/notes").text
    assert client.get("/memories/other").status_code == 404


def test_a_credential_in_a_file_is_not_shown(space, root):
    secret = f"description: {GITHUB_TOKEN}"
    files = {
        "memory/notes.memory.md": f"---\n{secret}\n---\n",
        "agents/a.agent.md": agent("notes", secret),
    }
    write_files(root, {path: text + GITHUB_TOKEN for path, text in files.items()})
    for page in map(client_of(space).get, ("/", "/agents/a", "/memories/notes")):
        assert "[redacted]" in page.text and GITHUB_TOKEN[:20] not in page.text


def test_links_follow_renames(space, root):
    run = remember(space, "Kept.").entry.run
    space.notebooks.create("a", label="Move")
    (root / "memory/notes.memory.md").unlink()
    (root / "agents/a.agent.md").unlink()
    memory = "---\nrenamed_from: notes\n---\nThe new seed."
    write_files(
        root, {"memory/new.memory.md": memory, "agents/b.agent.md": agent("new", "renamed_from: a")}
    )
    client = client_of(space)
    page = follow(client, client.get(f"/runs/{run}"), "Open the memory")
    assert all(text in page.text for text in ("The new seed.", "Kept.", "Clear overlay"))
    assert "Leave it" in (notebook := follow(client, page, "Move").text) and "alert" not in notebook
    assert (
        client.get("/agents/a").url.path == client.get("/agents/b.agent.md").url.path == "/agents/b"
    )


def test_a_run_leads_to_its_sessions_overlay(space, root):
    write_files(root, notes_space("scope: session"))
    run = remember(space, "Mine.", session="one", context={"user": "7"}).entry.run
    remember(space, "Theirs.", session="two", context={"user": "7"})
    client = client_of(space)
    page = follow(client, client.get(f"/runs/{run}"), "Open the memory").text
    assert "Mine." in page and "Theirs." not in page and "Clear overlay" in page


def test_entries_from_before_a_change_of_scope_can_be_reached(space, root):
    write_files(root, notes_space("scope: user"))
    remember(space, "Older.", context={"user": "7"})
    write_files(root, notes_space())
    client = client_of(space)
    assert "Older." in follow(client, client.get("/memories/notes"), "unclaimed").text


def test_clearing_names_the_overlay_that_it_would_clear(space, root):
    write_files(root, notes_space("shared: true"))
    question = client_of(space).post("/do/clear-overlay", data=NOTES | {"c.user": "7"})
    assert "overlay of instance default, all its agents." in question.text


@pytest.mark.parametrize("action", ["clear-overlay", "delete-notebook", "forget-entry", "undo"])
def test_an_answer_holds_only_for_what_was_asked(space, action):
    client, notebook = client_of(space), space.notebooks.create("a").id
    with space.run("a", notebook=notebook) as run:
        entry = run.remember("First.", key="k").entry
        id = entry.id if action == "forget-entry" else notebook
        fields = NOTES | {"notebook": notebook, "id": id, "run": run.id}
        question = client.post(f"/do/{action}", data=fields)
        run.remember_many([{"text": "Second.", "key": "k"}, "Third."])
    again = client.post(f"/do/{action}", data=answer(question))
    assert "nothing was done" in again.text and len(space.store.entries()) == 2
    client.post(f"/do/{action}", data=answer(again))
    assert "Second." not in [entry.text for entry in space.store.entries()]


def test_no_entry_is_added_as_an_agent_that_only_reads(space, root):
    write_files(root, {"agents/a.agent.md": "---\nmemory: {read: notes}\n---\n"})
    client = client_of(space)
    assert "Add an entry" not in client.get("/memories/notes").text
    assert client.post("/do/add-entry", data=NOTES | {"text": "New."}).status_code == 400
    assert space.store.entries() == []


def test_the_last_page_is_one_step_away(space):
    with space.run("a") as run:
        run.remember_many(f"Fact {number}." for number in range(151))
    client = client_of(space)
    assert "Fact 0." in follow(client, client.get("/memories/notes"), "Last page").text
    assert "past the last page" in client.get("/memories/notes?page=5").text


def test_a_store_that_fails_during_a_request_gives_advice(space, monkeypatch):
    def gone(_):
        raise StoreError("The store went away.", "Start it.")

    client = client_of(space)
    monkeypatch.setattr(StoreAdmin, "instances", gone)
    assert (page := client.get("/runs")).status_code == 503 and "Start it." in page.text
    for page in map(client.get, ("/", "/agents/a", "/memories/notes")):
        assert page.status_code == 200 and "Start it." in page.text
    assert client.post("/do/detach", data=NOTES).status_code == 503
    assert space.agent("a").read_of("notes")


def test_a_forgotten_entry_keeps_its_page_until_it_is_erased(space, root):
    write_files(root, notes_space("scope: user"))
    entry = remember(space, "Wrong.", context={"user": "7"}).entry
    space.store.forget(entry.id)
    client = client_of(space)
    page = follow(client, client.get(f"/runs/{entry.run}"), "Open the entry")
    assert "Wrong." in page.text and "No agent sees it." in page.text
    assert client.get(page.url, params={"instance": "other"}).status_code == 404
    space.store.erase(context={"user": "7"})
    assert client.get(page.url).status_code == 404


@pytest.mark.parametrize(("typed", "status"), [("user=7", 200), (" user = 7", 200), ("=7", 400)])
def test_the_context_filter_as_people_type_it(space, typed, status):
    run = remember(space, "Kept.", context={"user": "7"}).entry.run
    page = client_of(space).get("/runs", params={"context": typed})
    assert (page.status_code, run in page.text) == (status, status == 200)
    assert f'value="{typed}"' in page.text


def test_clearing_refuses_another_count_than_the_one_seen(open_space):
    overlay = open_space(notes_space()).overlay("notes", "a")
    overlay.add("First.")
    with pytest.raises(RefusedError, match="has changed"):
        overlay.clear(expected_count=0)
    assert overlay.clear(expected_count=1) == 1


def test_an_edit_does_not_overwrite_a_later_write(open_space):
    space = open_space(notes_space())
    seen, later = (remember(space, text, "k").entry for text in ("First.", "Second."))
    with pytest.raises(RefusedError, match="was changed"):
        space.store.edit(seen.id, "Mine.", expected_run=seen.run)
    assert space.store.entries() == [later]
    assert space.store.edit(seen.id, "Mine.", expected_run=later.run).text == "Mine."


@pytest.mark.parametrize("erase", [{}, {"erase": "on"}])
def test_deleting_a_memory_offers_to_erase_its_entries(space, root, erase):
    for instance in ("default", "prod"):
        remember(space.for_instance(instance), "Fact.")
    space.edit.detach("a", "notes")
    client = client_of(space)
    question = client.post("/do/delete-memory", data={"memory": "notes", "erase": "on"})
    assert "would get them back" in question.text and 'checkbox" name="erase"' in question.text
    assert "1 will stay in the instance prod" in question.text
    client.post("/do/delete-memory", data=answer(question) | erase)
    assert not (root / "memory/notes.memory.md").exists()
    assert len(space.store.entries()) == (not erase)
    assert len(space.for_instance("prod").store.entries()) == 1


def test_undoing_a_renewed_write_says_that_the_entry_stays(space):
    client, runs = client_of(space), [remember(space, "Gin.").entry.run for _ in range(2)]
    for run, said, live in zip(runs, ("“Gin.” stays: run", "Undone."), (1, 0), strict=True):
        question = client.post("/do/undo", data={"run": run})
        assert said in client.post("/do/undo", data=answer(question)).text
        assert len(space.store.entries()) == live
        assert "Undone by kim" in client.get(f"/runs/{run}").text


def test_few_and_many_refusals_are_found_alike(open_space):
    space, refused = open_space(notes_space()), []
    for refusals in (1, 0, 600, 0):
        with space.run("a") as run:
            for _ in range(refusals):
                run.call("remember", {"text": ""})
        refused += [run.id] * bool(refusals)
        assert [run.id for run in space.traces.runs(status="refused")] == refused[::-1]


def test_the_count_of_proposals_is_of_one_instance(open_space):
    space = open_space(notes_space("spacekit: {review: required}"))
    for instance, number in {"default": 2, "eu": 3}.items():
        for text in "AABC"[: number + 1]:
            remember(space.for_instance(instance), text)
    assert (space.review.count_up_to(10), space.review.count_up_to(1)) == (2, 1)


def test_a_link_for_one_instance_is_not_told_of_a_person_in_others(space):
    for instance in ("eu", "elsewhere"):
        remember(space.for_instance(instance), "Fact.", context={"user": "7"})
    *_, link = links = links_for("kim", ["lee:manage:eu"], False)
    client = TestClient(application(space, links), BASE, headers={"origin": BASE})
    client.get(link.url(BASE))
    answers = [
        client.post(f"/do/{act}-person", data={"c.user": "7"}) for act in ("erase", "export")
    ]
    answers.append(client.get("/entries?c.user=7&part=totals"))
    assert all(one.status_code == 200 and "elsewhere" not in one.text for one in answers)


@pytest.mark.slow
def test_a_seed_of_megabytes_can_be_saved(space):
    seed = "Größe und Maß.\n" * 150_000
    client_of(space).post("/do/save-text", data={"memory": "notes", "text": seed})
    assert space.memory("notes").seed == seed


@pytest.mark.parametrize(
    ("advice", "shown"),
    [
        ("It is not read. Add --read for both.", "It is not read."),
        ("Pass --session ID, or session=... in Python.", ""),
        ("Run `spacekit store index --rebuild`.", "Run `spacekit store index --rebuild`."),
        ("Did you mean 'a --b'?", "Did you mean 'a --b'?"),
    ],
)
def test_advice_about_arguments_is_left_out(advice, shown):
    assert for_the_page(advice) == shown


def test_a_message_is_shown_once_so_that_it_does_not_outlast_an_erasure(space):
    client = client_of(space)
    page = client.post("/do/add-entry", data=NOTES | {"text": "Was ill."})
    assert "Was ill." in page.text and "Was ill." not in client.get(page.url).text
