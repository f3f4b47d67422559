"""An action applies to what was shown, an old result says so, and no click loses work."""

import re
from itertools import pairwise

import pytest
from playwright.sync_api import expect

from tests.support import write_files
from tests.ui.support import (
    CONTRACT,
    NOTES,
    changed_lines,
    confirm,
    expect_done,
    note,
    on_sqlite,
    options_of,
    press,
    requests_held,
    rewrite,
    start_editing,
    visit,
)

pytestmark = on_sqlite


def expect_marked(result):
    expect(result).to_have_attribute("aria-busy", "true")
    assert "Working out" in result.evaluate("(one) => getComputedStyle(one, '::before').content")


def test_a_click_before_the_scripts_are_there_waits_for_them(page, space):
    note(space, "Prefers email.")
    with page.expect_download(), requests_held(page, "**/review.js"):
        page.goto("/entries?c.contract_id=88", wait_until="commit")
        press(page, "Export to read")
    press(page, "Erase")
    expect(page.get_by_role("dialog")).to_contain_text("takes 1 entry")


def test_a_compaction_whose_plan_has_changed_shows_the_new_one(page, space):
    for text in ("Prefers email.", "prefers email", "Has a cat."):
        note(space, text)
    visit(page, "/compaction/customer-notes")
    page.route("**/pulse", lambda route: route.abort())
    press(page, "Compact")
    expect(page.get_by_role("dialog")).to_contain_text("Merge 1 group")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_have_count(0)
    page.keyboard.press("Escape")
    note(space, "has a cat")
    press(page, "Compact")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("has changed")
    assert len(space.store.entries()) == 4
    confirm(page, re.compile("2 copies of “has a cat", re.I), "Compact")
    expect_done(page, "4 entries became 2")


@pytest.mark.parametrize("verb", ["Clear overlay", "Delete notebook"])
def test_as_many_other_entries_are_asked_about_again(page, space, verb):
    notebook = space.notebooks.create("support", CONTRACT).id
    entry = note(space, "Seen.", notebook=notebook)
    page.goto(f"{NOTES}&notebook={notebook}")
    press(page, verb)
    expect(page.get_by_role("dialog")).to_be_visible()
    space.store.edit(entry.id, "Never seen.")
    confirm(page, "1 entry", verb.split()[0])
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("has changed")
    assert len(space.store.entries()) == 1


def test_a_picker_binds_nothing_that_was_not_chosen(page, space, sample):
    write_files(sample, {f"memory/{name}.memory.md": "Text.\n" for name in "abc"})
    page.goto("/agents/support")
    picker = page.get_by_label("Memory to read")
    expect(picker).to_have_value("")
    picker.select_option("c")
    space.edit.attach("support", "c")
    expect(page.locator("#read-c")).to_be_visible()
    press(page, "Add to read set")
    expect(picker).to_have_value("")
    picker.select_option("b")
    page.get_by_role("button", name="Add to read set").press("Enter")
    expect_done(page, "support now reads b.")
    page.get_by_role("button", name="Add to read set").press("Enter")
    expect(picker).to_be_focused()
    assert [read.name for read in space.agent("support").reads][2:] == ["c", "b"]


@pytest.mark.parametrize("by", ["the page", "an editor"])
def test_cases_are_marked_from_a_save_until_their_result(page, space, sample, by):
    visit(page, "/seeds/house-style")
    cases, seed = page.locator("#cases"), space.memory("house-style").seed
    expect(cases).not_to_have_attribute("aria-busy", "true")
    with requests_held(page, re.compile("part=cases")):
        if by == "the page":
            page.get_by_role("textbox", name="Seed").fill(seed.replace("one month's", "a week's"))
            press(page, "Save seed")
        else:
            rewrite(sample / "memory/house-style.memory.md", "one month's", "a week's")
        expect_marked(cases)
        expect(cases).to_contain_text("3 of 3")
    expect(cases).to_contain_text("2 of 3 cases pass")
    expect(cases).not_to_have_attribute("aria-busy", "true")


def test_figures_are_marked_once_the_store_has_changed(page, space):
    visit(page, "/overview")
    with requests_held(page, re.compile("/overview")):
        note(space, "New.")
        for result in ("main", "#stats", "#plots", "#insights"):
            expect_marked(page.locator(result))
    expect(page.locator("[aria-busy]")).to_have_count(0)
    expect(page.locator("#plot-entries figcaption a")).to_have_text("1")


def test_a_drafts_findings_follow_its_file(page, sample):
    page.goto("/seeds/house-style")
    findings = page.locator("#checked")
    with requests_held(page, "**/check-text"):
        page.get_by_role("textbox", name="Seed").fill("Mine.")
        expect_marked(findings)
    expect(findings).not_to_have_attribute("aria-busy", "true")
    rewrite(sample / "memory/house-style.memory.md", "description:", "shared: often\ndescription:")
    expect(findings).to_contain_text("'shared' must be")
    expect(page.get_by_role("textbox", name="Seed")).to_have_value("Mine.")


@pytest.mark.parametrize(
    ("file", "more", "result"),
    [
        ("support.tests.yaml", "\n- name: no check\n- nme: x\n", "3 of 5 cases pass"),
        ("support.tests.yaml", "\n- [", "1 of 2 cases pass"),
        ("support.agent.md", None, "0 of 3 cases pass"),
    ],
)
def test_a_case_that_cannot_be_read_fails(page, sample, file, more, result):
    text = (file := sample / "agents" / file).read_text()
    file.write_text(text + more if more else text.replace("memory:", "memory: [", 1))
    for path in ("/cases", "/seeds/house-style"):
        visit(page, path)
        expect(page.locator("#cases .tag.bad", has_text=result)).to_be_visible()
        expect(page.get_by_text("There are no cases")).to_have_count(0)


def test_discarding_can_be_taken_back(page, space):
    page.goto("/seeds/house-style")
    area = page.get_by_role("textbox", name="Seed")
    area.fill("Mine.")
    press(page, "Discard changes")
    expect(area).to_have_value(space.memory("house-style").seed)
    area.fill("Another try.")
    for text in ("Mine.", "Another try."):
        press(page, "Take back")
        expect(area).to_have_value(text)


def test_dismissing_a_text_that_was_handed_back_can_be_taken_back(page, space):
    entry = note(space, "Wrong.")
    page.goto(NOTES)
    start_editing(page, entry, "Half a sen")
    space.store.forget(entry.id)
    press(page, "Dismiss")
    press(page, "Take back")
    expect(page.get_by_label("Unsaved words")).to_have_value("Half a sen")


@pytest.mark.parametrize("order", ["last", "first"])
def test_removing_bindings_can_be_taken_back(page, space, sample, order):
    space.edit.attach("support", "house-style", options={"budget": 900, "paths": ["*.go"]})
    before, lines = space.agent("support"), changed_lines(sample)
    page.goto("/agents/support")
    for name in ("house-style", "customer-notes"):
        press(page, f"Stop reading {name}")
        expect_done(page, f"no longer reads {name}")
    for left in (1, 0):
        getattr(page.get_by_role("button", name="Take back"), order).click()
        expect(page.get_by_role("button", name="Take back")).to_have_count(left)
    options = [
        [(r.name, r.budget, r.paths, r.fields) for r in one.reads]
        for one in (before, space.agent("support"))
    ]
    assert options[0] == options[1]
    assert order == "first" or changed_lines(sample) == lines


def test_a_write_target_can_be_taken_back(page, sample):
    page.goto("/agents/support")
    page.get_by_label("Memory to write to").select_option("")
    press(page, "Set write target")
    press(page, "Take back")
    expect_done(page, "has that binding again")
    assert changed_lines(sample) == []


def test_an_overwrite_shows_the_others_lines_however_long_ones_own_change_is(page, sample):
    old = "".join(f"Old line {number}.\n" for number in range(60))
    write_files(sample, {"memory/long.memory.md": f"{old}Stays.\nThey delete this.\n"})
    page.goto("/seeds/long")
    mine = old.replace("Old", "My") + "Stays.\nThey delete this.\n"
    page.get_by_role("textbox", name="Seed").fill(mine)
    write_files(sample, {"memory/long.memory.md": f"{old}Stays.\nTheir new line.\n"})
    expect(page.locator("#saved")).to_contain_text("Their new line.")
    press(page, "Save seed")
    details = page.get_by_role("dialog").locator(".details p")
    expect(details).to_contain_text(["be lost", "Their new line.", "back", "They delete this."])
    assert "line 1" not in page.get_by_role("dialog").inner_text()


@pytest.mark.parametrize("load", ["relevant", "auto"])
def test_options_mend_a_value_that_is_not_valid(page, space, sample, load):
    rewrite(sample / "agents/support.agent.md", "load: auto", "load: relevent")
    page.goto("/agents/support")
    expect(options_of(page, "house-style").get_by_label("Load")).to_have_value("auto")
    read = options_of(page, "customer-notes")
    expect(read.get_by_label("Load")).to_have_value("")
    read.get_by_label("Load").select_option(load)
    press(read, "Save options")
    expect_done(page, "Saved")
    assert space.agent("support").read_of("customer-notes").load == load


def test_back_returns_to_the_place_in_a_list_that_loads_later(page, space):
    with space.run("support", CONTRACT) as run:
        held = run.remember_many(f"Fact {number}." for number in range(40))
    visit(page, "/entries?words=fact")
    row = page.locator(f"#entry-{held[10].entry.id}")
    row.scroll_into_view_if_needed()
    top = row.bounding_box()["y"]
    row.get_by_role("link", name="History").click()
    expect(page.locator("#history")).to_be_visible()
    note(space, "A later fact.")
    page.go_back()
    expect(row).to_be_in_viewport()
    assert row.bounding_box()["y"] == pytest.approx(top, abs=2)


def test_one_filter_keeps_the_others_and_so_does_a_change_of_instance(page, space):
    for instance in ("default", "staging"):
        for text in ("Has a cat.", "Has a dog."):
            note(space.for_instance(instance), f"{text} In {instance}.")
    page.goto(f"{NOTES}&words=cat")
    page.get_by_label("What would support recall?").fill("dog")
    press(page, "Search")
    expect(page.locator("#search li .text")).to_contain_text(["Has a dog. In default."])
    page.get_by_label("Instance").select_option("staging")
    press(page, "Switch")
    expect(page.locator("#entry-list .text")).to_have_text(["Has a cat. In staging."])
    expect(page.locator("#search li .text")).to_contain_text(["Has a dog. In staging."])


def test_tab_follows_what_is_drawn(page, space):
    entry = note(space, "First.")
    note(space, "Held.", review=True)
    for path, row in {NOTES: f"#entry-{entry.id}", "/review": "[data-proposal] form"}.items():
        page.goto(path)
        page.evaluate("document.querySelectorAll('details').forEach((one) => one.open = true)")
        boxes = [
            one.bounding_box()
            for one in page.locator(row)
            .locator("a, button, summary, textarea")
            .filter(visible=True)
            .all()
        ]
        assert len(boxes) > 5
        for one, later in pairwise(boxes):
            is_below = later["y"] >= one["y"] + one["height"] - 1
            is_beside = later["x"] > one["x"] and later["y"] + later["height"] > one["y"]
            assert is_below or is_beside, path


def test_leaving_while_decisions_wait_is_asked_about(page, space):
    for text in ("One.", "Two."):
        note(space, text, review=True)
    page.goto("/review")
    page.on("dialog", lambda question: question.dismiss())
    with requests_held(page, "**/do/decide"):
        page.keyboard.type("jaa")
        with page.expect_event("dialog"):
            page.get_by_role("link", name="Entries").click(no_wait_after=True)
    expect_done(page, "Approved: “Two.”")
    assert len(space.store.entries()) == 2
