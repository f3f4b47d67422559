"""Messages and history say what happened, and filters take what people type."""

import re
from datetime import timedelta

import pytest
from playwright.sync_api import expect

from spacekit.runtime.tracing import events
from spacekit.ui.wording import ACTIONS
from tests.support import GITHUB_TOKEN, write_files
from tests.ui.support import (
    CONTRACT,
    NOTES,
    confirm,
    expect_done,
    note,
    on_sqlite,
    options_of,
    press,
    rewrite,
    start_editing,
    visit,
)


def test_undoing_a_repeat_says_that_the_fact_stays_and_who_wrote_it(page, space):
    first, again = (note(space, "Prefers email.").run for _ in range(2))
    page.goto(f"/runs/{again}")
    press(page, "Undo this run")
    said = f"The fact “Prefers email.” stays: the run only repeated it, and run {first} wrote it."
    confirm(page, said, "Undo")
    expect_done(page, said)
    expect(page.get_by_role("button", name="Undo this run")).to_have_count(0)
    page.get_by_role("link", name=f"Open run {first}").click()
    expect(page.locator("h1")).to_have_text(first)


@on_sqlite
def test_an_action_that_changed_nothing_says_why(page, space):
    entry = note(space, "First.")
    page.goto(NOTES)
    press(start_editing(page, entry, " First. "), "Save entry")
    expect_done(page, "Nothing was changed: the entry reads “First.”, as before.")
    page.goto("/agents/support")
    press(options_of(page, "house-style"), "Save options")
    expect_done(page, "Nothing was changed: house-style has those options already.")
    press(page, "Set write target")
    expect_done(page, "Nothing was changed: support writes to customer-notes, as before.")


def test_history_says_who_pinned_and_what_an_entry_was_merged_into(page, space):
    pinned = note(space, "Has a cat.")
    for pin, actor in (True, "sam"), (False, "sam"), (True, "lee"):
        space.store.edit(pinned.id, pin=pin, actor=actor)
    copies = {note(space, text).id for text in ("Prefers email.", "prefers email")}
    [merge] = space.store.compact("customer-notes", actor="lee").changes
    page.goto(f"/entries/{pinned.id}")
    expect(page.locator("#now")).to_contain_text("by support, pinned by lee")
    expect(page.locator("#history li")).to_contain_text(
        ["then pinned by lee", "then unpinned by sam", "then pinned by sam"]
    )
    page.goto(f"/entries/{(copies - {merge.into}).pop()}")
    expect(page.locator("#now")).to_contain_text("It was merged by lee")
    page.get_by_role("link", name="the merged entry").click()
    expect(page.locator("#now")).to_contain_text("by support, merged by lee")
    space.store.edit(pinned.id, "Has a dog.", actor="sam")
    page.goto(NOTES)
    expect(page.locator(f"#entry-{pinned.id}")).to_contain_text("· by sam ·")


@on_sqlite
def test_audit_speaks_in_words(page, space):
    for text in ("Prefers email.", "prefers email"):
        note(space, text)
    space.store.undo(space.store.compact("customer-notes", actor="lee").run)
    space.notebooks.delete(space.notebooks.create("support", CONTRACT).id)
    space.tokens.revoke(space.tokens.create("support", any_keys=["contract_id"]).id)
    space.edit_as("lee").detach("support", "house-style")
    page.goto("/audit")
    expect(page.locator("tbody tr")).to_contain_text(
        [
            "Changed a file agents/support.agent.md was changed",
            "for support, with any contract_id",
            "Created a token",
            "with 0 entries",
            "Created a notebook",
            "entries put back as they were: 2",
            "lee Compacted a memory",
        ],
        use_inner_text=True,
    )


def test_each_event_of_a_person_has_words():
    of_agents = {"run.started", "run.finished", "memory.read", "memory.read_failed"}
    assert {*ACTIONS, *of_agents, "memory.recalled", "memory.learned"} == set(events.DEFINITIONS)


@pytest.mark.parametrize("is_live", [True, False])
def test_one_entry_is_deleted_for_good(page, space, is_live):
    entry, other = note(space, "Was ill in May."), note(space, "Has a cat.")
    page.goto(NOTES)
    if is_live:
        page.locator(f"#entry-{entry.id}").get_by_role("link", name="History").click()
    else:
        press(page.locator(f"#entry-{entry.id}"), "Forget")
        confirm(page, "Was ill", "Forget")
        page.get_by_role("link", name="Open its history").click()
        expect(page.locator("#now")).to_contain_text("It was forgotten by kim")
    press(page, "Delete for good")
    confirm(page, "Was ill in May.", "Delete for good")
    expect_done(page, "was deleted for good")
    assert "Was ill" not in page.content()
    assert (space.store.entries(), space.store.history(entry.id)) == ([other], [])
    page.goto("/audit")
    taken = "1 entry" if is_live else "1 earlier version"
    expect(page.locator("tbody tr").first).to_contain_text(
        re.compile(f"{taken}.*of the entry {entry.id}")
    )


@on_sqlite
def test_an_entry_shows_its_expiry_and_what_may_correct_it(page, space, sample):
    old, new = note(space, "Lives in Berlin."), note(space, "Lives in Lisbon.")
    note(space, "Pays by direct debit.")
    rewrite(sample / "memory/customer-notes.memory.md", "shared:", "retention_days: 9\nshared:")
    visit(page, f"/entries/{old.id}")
    expect(page.locator("#now")).to_contain_text(f"expires {(old.time + timedelta(9)).date()}")
    expect(page.locator("#corrections li")).to_have_text([new.text])
    page.get_by_role("link", name=new.text).click()
    expect(page.locator("#corrections")).to_contain_text("None is close enough")
    write_files(sample, {f"agents/{name}.agent.md": "---\n[" for name in ("support", "reviewer")})
    expect(page.locator("#corrections")).to_contain_text("They are not known")


@on_sqlite
def test_the_preview_takes_paths(page, space):
    space.edit.attach("support", "house-style", options={"paths": ["*.go"]})
    page.goto("/agents/support?c.contract_id=88")
    expect(page.locator("#prompt pre")).not_to_contain_text("one month's fee")
    page.get_by_label("Paths", exact=True).fill(" README.md, cmd/main.go ")
    press(page, "Show prompt")
    expect(page.locator("#prompt pre")).to_contain_text("one month's fee")


@on_sqlite
def test_a_first_agent_is_led_to_its_first_memory(page, sample):
    for file in (sample / "memory").rglob("*.memory.md"):
        file.unlink()
    write_files(sample, {"agents/first.agent.md": "Help.\n"})
    page.goto("/agents/first")
    page.get_by_role("link", name="New memory").click()
    expect(page.get_by_role("button", name="Create memory")).to_be_in_viewport()


@on_sqlite
def test_a_broken_agents_memory_is_not_called_unused(page, sample):
    files = {"memory/own.memory.md": "Text.\n", "agents/a.agent.md": "---\nmemory: [own\n---\n"}
    write_files(sample, files)
    page.goto("/memories/own")
    expect(page.locator("main")).to_contain_text("It is not known whether a uses it")
    expect(page.locator("main")).not_to_contain_text("No agent")
    expect(page.get_by_role("button", name="Delete memory")).to_have_count(0)


@on_sqlite
def test_no_screen_shows_a_credential_that_its_file_ignores(page, space, sample):
    header = "---\nspacekit: {ignore: [credential]}\n---\n"
    write_files(sample, {"memory/house-style.memory.md": f"{header}The key: {GITHUB_TOKEN}\n"})
    with space.run("support", CONTRACT) as run:
        assert GITHUB_TOKEN in run.prompt and run.recall("key")
    paths = ["/agents/support?c.contract_id=88", f"{NOTES}&q=key", "/memories/house-style"]
    for path in (*paths, f"/runs/{run.id}", f"/runs/{run.id}/replay", "/seeds/house-style"):
        visit(page, path)
        assert "[redacted]" in page.content() and GITHUB_TOKEN[:12] not in page.content(), path


def test_search_boxes_take_what_people_type(page, space):
    entry = note(space, "Ms Özdemir doesn’t want calls.")
    note(space, "Has a cat.")
    for path in ("/entries", NOTES, "/memories/customer-notes"):
        page.goto(path)
        for typed in (" ozdemir  doesn't ", f"[{entry.id[:7]}]", f"{entry.id.upper()}\u200b"):
            page.get_by_label("Words").fill(typed)
            with page.expect_navigation():
                page.keyboard.press("Enter")
            expect(page.locator("#entry-list .text")).to_have_text([entry.text])


@on_sqlite
def test_context_filters_take_what_people_type(page, space):
    context = {"contract_id": "7", "name": "Ann Lee"}
    with space.run("support", context) as run:
        entry = run.remember("Mine.", metadata={"a": 1, "b": "x"}).entry
    with space.run("support", CONTRACT) as run:
        run.remember("Another's.", metadata={"a": 1})
    for path, row in {"/runs": f"run-{entry.run}", "/entries": f"entry-{entry.id}"}.items():
        for typed in (
            "Contract_ID=7 ",
            "name = Ann Lee contract_id=7",
            "contract_id= 7, name=“Ann Lee”",
        ):
            page.goto(path)
            page.locator("[name=context]").fill(typed)
            with page.expect_navigation():
                page.keyboard.press("Enter")
            expect(page.locator("[data-rows] > [id]")).to_have_id(row)
        for typed, cause in {
            "7": "a key and a value",
            "contract_id=7 contract_id=8": "two values",
        }.items():
            page.goto(f"{path}?context={typed}")
            expect(page.get_by_role("alert").last).to_contain_text(cause)
    visit(page, "/entries?where= a = 1, b=x ")
    expect(page.locator("#entry-list .text")).to_have_text(["Mine."])


@on_sqlite
def test_names_are_found_as_people_type_them(page, space):
    space.store.forget(note(space, "Wrong.").id, actor="Özlem O’Neil")
    page.goto("/audit?actor= ozlem o'neil")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.goto("/?find=Style house&view=grid")
    expect(page.locator("tbody th")).to_have_text(["house-style"])
    page.goto(f"{NOTES}&words={'x' * 1001}")
    expect(page.locator("#entries").get_by_role("alert")).to_contain_text("1,000 characters")
