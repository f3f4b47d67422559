"""Review, Overview, Entries and authoring, in real Chromium."""

import json
import re

import pytest
from playwright.sync_api import expect

from spacekit import Space
from tests.page import base_of
from tests.support import GITHUB_TOKEN, texts, write_files
from tests.ui.support import (
    CONTRACT,
    NOTES,
    changed_lines,
    confirm,
    expect_done,
    note,
    on_sqlite,
    press,
    propose,
    rewrite,
    start_adding,
    visit,
)


def waiting(page):
    return page.get_by_role("navigation", name="Main").get_by_role("link", name="Review")


def test_a_proposal_is_shown_with_all_that_it_would_touch(page, space):
    note(space, "Prefers phone calls.", key="contact")
    note(space, "Has two lines in Porto.")
    replacing = propose(space, "Prefers email.\U000e0041", key="contact")
    alike = propose(space, "Has two lines in Porto now.")
    expect(waiting(page)).to_have_text("Review 2")
    waiting(page).click()
    row = page.locator(f"#proposal-{replacing.id}")
    for text in ("Prefers email.\\U000e0041", "Prefers phone calls.", "contract_id=88", "review"):
        expect(row).to_contain_text(text)
    expect(page.locator(f"#proposal-{alike.id} .quote")).to_contain_text("Has two lines in Porto.")
    row.get_by_role("link", name="a run of support").click()
    expect(page.locator("h1")).to_have_text(replacing.run)


def test_review_by_keyboard(page, space):
    proposals = [
        propose(space, f"Fact {name}.") for name in ("one", "two", "three", "four", "five")
    ]
    page.set_viewport_size({"width": 1280, "height": 1400})
    page.goto("/review")

    def type_then_expect(keys, left):
        for key in keys:
            page.keyboard.press(key)
        expect(page.locator("[data-proposal]")).to_have_count(left)

    type_then_expect("ja", 4)
    expect(page.locator(f"#proposal-{proposals[1].id}")).to_be_focused()
    type_then_expect("r", 3)
    page.keyboard.press("e")
    page.keyboard.press("ControlOrMeta+a")
    page.keyboard.type("A corrected fact.")
    type_then_expect(["Escape", "a"], 2)
    type_then_expect(["x", "j", "x", "Shift+A"], 0)
    expected = {"Fact one.", "A corrected fact.", "Fact four.", "Fact five."}
    assert {(entry.text, entry.actor) for entry in space.store.entries()} == {
        (text, "kim") for text in expected
    }
    expect(waiting(page)).to_have_text("Review")


def test_deciding_on_many_takes_only_those_selected_and_names_what_failed(page, space):
    entry = note(space, "Old.", key="k")
    stale, _ = propose(space, "New.", key="k"), propose(space, "Fine.")
    space.store.edit(entry.id, "Edited since.")
    page.goto("/review")
    press(page, "Select all")
    late = propose(space, "Never looked at.")
    expect(page.locator(f"#proposal-{late.id}")).to_be_visible()
    press(page, "Approve selected")
    expect_done(page, "Not approved: “New.” There is a conflict")
    assert set(texts(space.store.entries())) == {"Edited since.", "Fine."}
    row = page.locator(f"#proposal-{stale.id}")
    row.get_by_text("Give a reason").click()
    row.get_by_label("The reason to reject it").fill("Out of date.")
    row.get_by_role("checkbox").check()
    press(page, "Reject selected")
    expect(page.get_by_role("alert")).to_contain_text("by its own buttons")
    press(row, "Reject")
    expect(row).to_have_count(0)
    page.goto("/audit")
    expect(page.locator("tbody tr").first).to_contain_text(
        re.compile(r"New\..*Out of date\.", re.S)
    )


@on_sqlite
def test_a_proposal_that_another_decided_is_not_decided_again(page, space):
    proposal = propose(space, "Fact.")
    page.route("**/pulse", lambda route: route.abort())
    page.goto("/review")
    space.review.reject(proposal.id, actor="lee")
    press(page, "Approve")
    expect(page.get_by_role("alert")).to_contain_text("already rejected by lee")
    assert space.store.entries() == []


@on_sqlite
def test_a_slow_part_does_not_hold_up_its_page(page, space):
    page.route(re.compile("part=insights"), lambda route: None)
    page.goto("/overview")
    expect(page.locator("#insights")).to_contain_text("Working out")
    expect(page.locator("#stats")).to_contain_text("customer-notes")
    note(space, "New.")
    expect(page.locator("#plot-runs figcaption a")).to_have_text("1")
    page.locator("#plot-runs svg a").click()
    expect(page.locator("tbody tr")).to_have_count(1)


def test_pins_metadata_and_a_search_across_customers(page, space):
    note(space, "Email is preferred here.", "89")
    note(space, "Prefers fax.", "90")
    page.goto(NOTES)
    start_adding(page, "Prefers email.")
    page.get_by_label("Metadata").fill('{"ticket": 9322}')
    page.get_by_label("Pinned").check()
    press(page, "Add entry")
    expect(page.locator("#entry-list")).to_contain_text("ticket: 9322")
    assert space.store.entries()[0].pinned
    page.goto("/entries")
    page.get_by_label("Words").fill("EMAIL prefer")
    press(page, "Search")
    expect(page.locator("#entry-list > li")).to_contain_text(["contract_id=88", "contract_id=89"])
    press(page, "Unpin")
    expect(page.get_by_role("button", name="Pin", exact=True)).to_have_count(2)
    press(page.locator("#entry-list > li").last, "Pin")
    expect_done(page, "is pinned")
    assert [entry.pinned for entry in space.store.entries()] == [False, False, True]
    page.goto("/entries?where=ticket=9322")
    expect(page.locator("#entry-list .text")).to_have_text(["Prefers email."])


def test_a_compaction_is_previewed_and_then_made(page, space):
    for key in ("one", "two"):
        note(space, "Prefers email.", key=key if key == "one" else None)
    note(space, "prefers  email")
    before = space.store.entries()
    plan = space.store.compact("customer-notes", dry_run=True)
    page.goto(NOTES)
    page.get_by_role("link", name="Preview compaction").click()
    expect(page.locator("main")).to_contain_text(f"{len(before)} entries would become {plan.after}")
    assert space.store.entries() == before
    press(page, "Compact")
    confirm(page, "contract_id 88", "Compact")
    expect(page.locator("main")).to_contain_text("There are no copies")
    assert len(space.store.entries()) == plan.after < len(before)


def test_one_persons_export_and_erasure(page, space):
    note(space, "Prefers email.")
    note(space, "Another customer's.", "89")
    page.goto(NOTES)
    page.get_by_role("link", name="Export or erase").click()
    for label in ("Export to read", "Export as JSON Lines"):
        with page.expect_download() as download:
            press(page, label)
        text = download.value.path().read_text()
        assert "Prefers email." in text and "Another" not in text
    assert json.loads(text.splitlines()[0])["context"] == CONTRACT
    note(space.for_instance("staging"), "Also here.")
    press(page, "Erase")
    expect(page.get_by_role("dialog")).to_contain_text("Other instances hold matches")
    confirm(page, "takes 1 entry", "Erase for good")
    expect_done(page, "Erased.")
    assert texts(space.store.entries()) == ["Another customer's."]


def test_an_agent_is_made_in_an_empty_folder(browser, served, root):
    with served("--space", root) as (link, _), browser.new_context(base_url=base_of(link)) as tabs:
        (page := tabs.new_page()).goto(link)
        page.get_by_role("link", name="New agent").click()
        page.get_by_label("Name").fill("helper")
        page.get_by_label("Instructions").fill("Be brief.")
        press(page, "Create agent")
        expect(page.locator("#instructions")).to_contain_text("Be brief.")
    with Space.open(root) as space:
        assert space.preview("helper").startswith("Be brief.")


@on_sqlite
def test_a_seed_is_edited_with_its_findings_and_cases_beside_it(page, space, sample):
    page.goto("/memories/house-style")
    page.get_by_role("link", name="Edit seed").click()
    expect(page.locator("#cases")).to_contain_text("3 of 3 cases pass")
    area, seed = page.get_by_role("textbox", name="Seed"), space.memory("house-style").seed
    area.fill(f"First.\nThe key is {GITHUB_TOKEN}\n{seed}")
    press(page.locator("#findings"), "Line 2")
    selected = area.evaluate("(area) => area.value.slice(area.selectionStart, area.selectionEnd)")
    assert selected.startswith("The key is")
    press(page, "Save seed")
    expect(page.get_by_role("alert")).to_contain_text("Nothing was written")
    area.fill(seed.replace("one month's fee", "a week's fee"))
    expect(page.locator("#findings")).to_contain_text("None.")
    press(page, "Save seed")
    expect(page.locator("#cases")).to_contain_text("2 of 3 cases pass")
    assert len(changed_lines(sample)) == 2
    page.goto("/cases")
    expect(page.locator("#cases .rows > li").first).to_contain_text("fails refund questions")


@on_sqlite
@pytest.mark.parametrize(
    ("path", "file", "noun"),
    [
        ("/seeds/house-style", "memory/house-style.memory.md", "Seed"),
        ("/instructions/support", "agents/support.agent.md", "Instructions"),
    ],
)
def test_no_update_to_a_text_is_lost(page, sample, path, file, noun):
    page.goto(path)
    area, file = page.get_by_role("textbox", name=noun), sample / file
    area.fill("Mine.")
    rewrite(file, "description: ", "description: Changed. ")
    press(page, f"Save {noun.lower()}")
    expect_done(page, "Saved")
    assert "description: Changed." in file.read_text() and file.read_text().endswith("-\nMine.\n")
    area.fill("Mine again.")
    rewrite(file, "Mine.", "Theirs.")
    expect(page.locator("#saved")).to_contain_text("Theirs.")
    page.reload()
    press(page, f"Save {noun.lower()}")
    expect(page.get_by_role("dialog")).to_contain_text(re.compile(r"would be lost:\s*Theirs\."))
    page.get_by_role("link", name="Cancel").click()
    expect(area).to_have_value("Mine again.")
    press(page, "Discard changes")
    expect(area).to_have_value("Theirs.\n")
    assert file.read_text().endswith("Theirs.\n")


@on_sqlite
def test_a_text_with_a_credential_is_not_offered_for_editing(page, sample):
    write_files(sample, {"memory/house-style.memory.md": f"The key is {GITHUB_TOKEN}\n"})
    visit(page, "/seeds/house-style")
    expect(page.locator("#editor")).to_contain_text("Take it out in a text editor.")
    assert GITHUB_TOKEN not in page.content()
