"""What the page says is right, and whole."""

from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from tests.support import cli, remember, write_files
from tests.ui.support import (
    CONTRACT,
    NOTES,
    expect_done,
    note,
    on_sqlite,
    options_of,
    press,
)


def agent(read, write=None):
    return f"---\nmemory: {{read: [{', '.join(read)}]{f', write: {write}' * bool(write)}}}\n---\n"


def rows(page):
    return page.locator("tbody tr")


def test_search_finds_what_recall_finds(page, space):
    note(space, "Wants a call in opening week.")
    with space.run("support", CONTRACT) as run:
        hits = run.recall("opening hours")
    assert {hit.memory for hit in hits} == {"house-style", "customer-notes"}
    page.goto(f"{NOTES}&q=opening hours")
    expect(page.locator("#search li .text")).to_have_text([hit.text for hit in hits])
    page.goto("/memories/house-style?agent=support&q=opening hours")
    expect(page.locator("#search")).to_contain_text("customer-notes was not searched")
    page.get_by_label("contract_id").fill("88")
    press(page, "Search")
    expect(page.locator("#search li .text")).to_have_text([hit.text for hit in hits])


def test_runs_by_status_and_by_id_with_totals(page, space):
    undone = note(space, "Wrong.").run
    space.store.undo(undone, actor="lee")
    with pytest.raises(KeyError), space.run("support", CONTRACT) as failed:
        raise KeyError
    with space.run("support", CONTRACT) as refused:
        refused.call("remember", {"text": ""})
    with space.run("support", CONTRACT) as still_open:
        for status, run in {"failed": failed, "refused": refused, "open": still_open}.items():
            page.goto(f"/runs?status={status}")
            expect(rows(page)).to_contain_text([run.id])
            expect(rows(page)).to_have_count(1)
        totals = ["4 runs", "2 ok", "1 failed", "0 cancelled", "1 open", "1 with a refusal"]
        expect(page.locator("#totals a")).to_have_text(totals)
    page.get_by_role("link", name="4 runs").click()
    expect(page.locator(f"#run-{undone}")).to_contain_text("undone by lee")
    for typed, expected in ("nosuchrun", "no run with that id"), (f" {failed.id} ", "run.finished"):
        page.get_by_label("Run id").fill(typed)
        press(page, "Open")
        expect(page.locator("main")).to_contain_text(expected)


def test_the_runs_of_an_entry_say_who_wrote_and_saw_which_version(page, space):
    entry = note(space, "Prefers fax.")
    space.run("reviewer", CONTRACT).close()
    space.store.edit(entry.id, "Prefers email.", actor="lee")
    space.run("support", CONTRACT).close()
    page.goto(f"/entries/{entry.id}")
    page.get_by_role("link", name="Runs that saw it").click()
    expect(rows(page).locator("td:nth-child(3)")).to_have_text(
        ["support", "lee (a person)", "reviewer", "support"]
    )
    expect(rows(page).locator("td:last-child")).to_have_text(
        [
            "saw version 2: “Prefers email.”",
            "wrote version 2: “Prefers email.”",
            "saw version 1: “Prefers fax.”",
            "wrote version 1: “Prefers fax.”",
        ]
    )


def test_audit_has_the_command_lines_edits(page, space, sample, store):
    space.store.instances()
    environment = {"SPACEKIT_STORE": store, "SPACEKIT_ACTOR": "lee"}
    cli("attach", "support", "house-style", "--budget", "9", cwd=sample, env=environment)
    page.goto("/audit")
    expect(rows(page)).to_contain_text(["lee Changed a file"], use_inner_text=True)
    rows(page).get_by_role("link", name="Open the agent").click()
    expect(page.locator("#read-house-style")).to_contain_text("budget 9")


def test_audit_shows_text_and_scope_and_can_be_filtered(page, space):
    space.store.forget(note(space, "Prefers fax.").id, actor="lee")
    space.store.edit(note(space, "Has a cat.", "89").id, "Has a dog.", actor="sam")
    page.goto("/audit")
    expect(rows(page)).to_contain_text(["Has a dog.", "Prefers fax."])
    expect(rows(page)).to_contain_text(["contract_id=89", "contract_id=88"])
    today = datetime.now(UTC).date()
    for query, found in {
        "actor=lee": ["lee"],
        "kind=memory.edited": ["sam"],
        f"since=2020-01-01&until={today}": ["sam", "lee"],
        "until=2020-01-01": [],
    }.items():
        page.goto(f"/audit?{query}")
        expect(rows(page).locator("td:nth-child(2)")).to_have_text(found)
    page.get_by_label("To", exact=True).fill("")
    page.get_by_label("Person").fill("lee")
    press(page, "Filter")
    page.get_by_role("link", name="Open the entry").click()
    expect(page.locator("#history")).to_contain_text("Prefers fax.")


def test_a_timeline_shows_its_hits_as_they_were(page, space):
    entry = note(space, "Asked for a refund.")
    with space.run("support", CONTRACT) as run:
        run.recall("refund")
    space.store.edit(entry.id, "Changed since.")
    page.goto(f"/runs/{run.id}")
    hits = page.locator(".timeline li", has_text="memory.recalled")
    for text in ("Asked for a refund.", "contract_id=88", "Offer up to one month's fee"):
        expect(hits).to_contain_text(text)
    space.store.erase(entry=entry.id)
    expect(hits).to_contain_text("erased or pruned")
    assert "Asked for" not in page.content()


def test_every_overlay_can_be_reached(page, space):
    for contract in range(210):
        note(space, f"Fact {contract}.", str(contract))
    page.goto("/memories/customer-notes")
    expect(page.locator("#entry-list .text")).to_have_text(
        [f"Fact {contract}." for contract in range(209, 159, -1)]
    )
    page.get_by_label("Words").fill('"Fact 7."')
    press(page, "Show")
    expect(page.locator("#entry-list .text")).to_have_text(["Fact 7."])
    page.get_by_text("Overlays", exact=True).click()
    seen = page.locator("#overlays .chips a").all_inner_texts()
    for number in range(2, 6):
        page.locator("#overlays").get_by_role("link", name="Next").click()
        expect(page.locator("#overlays")).to_contain_text(f"Page {number}")
        seen += page.locator("#overlays .chips a").all_inner_texts()
    assert len(set(seen)) == len(seen) == 210


@on_sqlite
def test_a_memory_with_two_writers_shows_both(page, space, sample):
    files = {f"agents/{name}.agent.md": agent(["log"], "log") for name in "ab"}
    write_files(sample, files | {"memory/log.memory.md": "Text.\n"})
    for name in "ab":
        remember(space, f"By {name}.", agent=name)
    page.goto("/memories/log")
    expect(page.locator("#entry-list .text")).to_have_text(["By b.", "By a."])
    page.get_by_label("As agent").select_option("b")
    press(page, "Show")
    expect(page.locator("#entry-list .text")).to_have_text(["By b."])


@on_sqlite
def test_a_notebook_is_headed_by_its_label(page, space):
    notebook = space.notebooks.create("support", CONTRACT, label="Move to Porto")
    page.goto(f"{NOTES}&notebook={notebook.id}")
    expect(page.locator("#entries h2")).to_contain_text("notebook Move to Porto")
    page.goto("/audit")
    expect(rows(page)).to_contain_text("Move to Porto contract_id=88")


@on_sqlite
def test_find_keeps_only_the_agents_of_what_it_found(page, sample):
    files = {f"agents/agent-{n:02}.agent.md": agent([f"topic-{n:02}"]) for n in range(40)}
    write_files(sample, files | {f"memory/topic-{n:02}.memory.md": "Text.\n" for n in range(40)})
    page.goto("/?view=grid&find=topic-39")
    expect(page.locator("thead a")).to_have_text(["agent-39"])
    expect(page.locator("tbody abbr")).to_be_in_viewport()


@on_sqlite
def test_long_names_are_shown_whole(page, sample):
    stem = "billing/enterprise-customers/refund-and-cancellation-policy"
    write_files(sample, {f"memory/{stem}-{end}.memory.md": "Text.\n" for end in ("eu", "us")})
    page.goto("/?view=graph")
    names = page.locator(".node strong", has_text=stem)
    expect(names).to_have_count(2)
    fits = """(name) => name.scrollWidth <= name.clientWidth
        && name.offsetHeight <= name.closest("foreignObject").height.baseVal.value"""
    assert all(name.evaluate(fits) for name in names.all())


@on_sqlite
def test_many_bindings_open_as_a_grid(page, sample):
    memories = [f"m{number}" for number in range(10)]
    files = {f"agents/a{number}.agent.md": agent(memories) for number in range(6)}
    write_files(sample, files | {f"memory/{name}.memory.md": "Text.\n" for name in memories})
    page.goto("/")
    expect(page.get_by_role("region", name="Bindings")).to_be_visible()
    expect(page.locator("svg.graph")).to_have_count(0)


@on_sqlite
def test_the_notes_of_attach_are_shown_in_the_pages_words(page, sample):
    write_files(sample, {"memory/log.memory.md": "Text.\n"})
    page.goto("/agents/support")
    page.get_by_label("Memory to write to").select_option("log")
    press(page, "Set write target")
    expect_done(page, "'support' writes to 'log' but does not read it.")
    assert "--read" not in page.locator("#done").inner_text()


@on_sqlite
def test_an_optional_memory_with_no_file_has_options(page, space, sample):
    write_files(sample, {"agents/a.agent.md": agent(["{name: local, optional: true}"])})
    page.goto("/agents/a")
    read = options_of(page, "local")
    read.get_by_label("Budget").fill("500")
    press(read, "Save options")
    expect_done(page, "Saved")
    assert space.agent("a").read_of("local").budget == 500


@on_sqlite
def test_a_blank_weight_is_explained(page):
    page.goto("/agents/support")
    expect(options_of(page, "house-style")).to_contain_text("weight is blank does not count")


@on_sqlite
@pytest.mark.parametrize("shared", ["true", "false"])
def test_a_deleted_agents_run_leads_to_no_error(page, space, sample, shared):
    files = {f"agents/{name}.agent.md": agent(["log"], "log") for name in ("gone", "other")}
    write_files(sample, files | {"memory/log.memory.md": f"---\nshared: {shared}\n---\n"})
    run = remember(space, "Kept.", agent="gone").entry.run
    (sample / "agents/gone.agent.md").unlink()
    page.goto(f"/runs/{run}")
    links = page.locator("main a").evaluate_all("(links) => links.map((link) => link.href)")
    assert len(links) > 3
    for link in links:
        assert page.goto(link).status == 200, link
        expect(page.get_by_role("alert")).to_have_count(0)
        assert "/memories/" not in link or "Kept." in page.locator("main").inner_text()


@on_sqlite
def test_refusals_speak_of_no_arguments(page):
    fields = {"agent": "support", "memory": "customer-notes", "text": "A fact."}
    send = "(fields) => fetch('/do/add-entry', {method: 'POST', body: new URLSearchParams(fields)})"
    said = page.evaluate(f"{send}.then((reply) => reply.text())", fields)
    assert "no value was given for contract_id" in said
    assert "Python" not in said and "--context" not in said
