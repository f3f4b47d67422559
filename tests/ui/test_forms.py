"""Controls agree with the data, and nothing changes that nobody meant to change."""

import pytest
from playwright.sync_api import expect

from tests.support import texts, write_files
from tests.ui.support import (
    CONTRACT,
    NOTES,
    answer_held,
    confirm,
    expect_done,
    note,
    on_sqlite,
    options_of,
    press,
    propose,
    rewrite,
    start_adding,
    start_editing,
)

pytestmark = on_sqlite


@pytest.mark.parametrize(
    ("label", "value"), [("contract_id", "89"), ("As agent", "reviewer"), ("Instance", "staging")]
)
def test_a_choice_that_was_not_applied_stops_a_write(page, space, label, value):
    note(space.for_instance("staging"), "Elsewhere.")
    page.goto(NOTES)
    control = page.get_by_label(label, exact=True).first
    earlier = control.input_value()
    choose = control.fill if label == "contract_id" else control.select_option
    choose(value)
    start_adding(page, "Prefers fax.")
    press(page, "Add entry")
    expect(page.get_by_role("alert")).to_contain_text(f"“{label}” now reads “{value}”")
    assert space.store.entries() == []
    choose(earlier)
    press(page, "Add entry")
    expect_done(page, "added")
    assert [entry.scope for entry in space.store.entries()] == [CONTRACT]


@pytest.mark.parametrize(
    ("path", "label"), [("/", "Find a memory"), ("/agents/support?c.contract_id=88", "contract_id")]
)
def test_a_filter_says_when_the_page_does_not_match_it(page, path, label):
    page.goto(path)
    hint = page.get_by_text("Not applied yet").filter(visible=True)
    expect(hint).to_have_count(0)
    page.get_by_label(label).fill("89")
    expect(hint).to_have_count(1)


def test_what_is_typed_before_the_scripts_load_is_kept(page, space):
    held = []
    page.route("**/drafts.js", lambda route: held.append(route))
    with page.expect_request("**/drafts.js"):
        page.goto(NOTES, wait_until="commit")
    start_adding(page, "Half a sen")
    held[0].continue_()
    note(space, "Remembered meanwhile.")
    expect(page.locator("#entry-list")).to_contain_text("Remembered meanwhile.")
    expect(page.get_by_label("New entry")).to_have_value("Half a sen")


def test_a_touched_form_goes_on_following_the_file(page, space, sample):
    page.goto("/agents/support")
    read = options_of(page, "customer-notes")
    read.get_by_label("Budget").fill("500")
    rewrite(sample / "agents/support.agent.md", "load: auto", "load: relevant\n      limit: 7")
    expect(read.get_by_label("Limit")).to_have_value("7")
    expect(read.get_by_label("Load")).to_have_value("relevant")
    press(read, "Save options")
    expect_done(page, "Saved")
    saved = space.agent("support").read_of("customer-notes")
    assert (saved.load, saved.limit, saved.budget) == ("relevant", 7, 500)


def test_a_page_that_is_behind_saves_only_what_was_changed(page, space, sample):
    page.route("**/pulse", lambda route: route.abort())
    page.goto("/agents/support")
    space.edit.attach("support", "customer-notes", options={"limit": 7, "fields": {"product": 3}})
    read = options_of(page, "customer-notes")
    read.get_by_label("Weight of question").fill("2")
    press(read, "Save options")
    expect_done(page, "Saved")
    saved = space.agent("support").read_of("customer-notes")
    assert (saved.limit, dict(saved.fields)) == (7, {"product": 3, "question": 2})


def test_two_forms_of_one_file_can_both_be_saved(page, space):
    page.goto("/agents/support")
    reads = [options_of(page, name) for name in ("house-style", "customer-notes")]
    for read, budget in zip(reads, ("100", "200"), strict=True):
        read.get_by_label("Budget").fill(budget)
    for read, budget in zip(reads, ("100", "200"), strict=True):
        press(read, "Save options")
        expect(read.locator(".tag", has_text="budget")).to_have_text(f"budget {budget}")
    assert [read.budget for read in space.agent("support").reads] == [100, 200]


def test_an_entry_that_changed_under_a_draft_is_asked_about(page, space):
    entry = note(space, "First.", key="k")
    page.goto(NOTES)
    row = start_editing(page, entry, "Mine.")
    note(space, "The agent's.", key="k")
    expect(row.locator(".text").first).to_contain_text("The agent's.")
    press(row, "Save entry")
    expect(page.get_by_role("dialog")).to_contain_text("It now reads: The agent's.")
    assert texts(space.store.entries()) == ["The agent's."]
    confirm(page, "after you began", "Overwrite")
    expect_done(page, "edited")
    assert texts(space.store.entries()) == ["Mine."]


def test_a_forgotten_entry_goes_and_its_draft_is_handed_back(page, space):
    entry = note(space, "Wrong.")
    page.goto(NOTES)
    row = start_editing(page, entry, "Half a sen")
    space.store.forget(entry.id)
    expect(row).to_have_count(0)
    expect(page.get_by_label("Unsaved words")).to_have_value("Half a sen")


def test_a_removed_binding_goes_though_its_form_was_typed_in(page, space):
    page.goto("/agents/support")
    read = options_of(page, "house-style")
    read.get_by_label("Budget").fill("5")
    space.edit.detach("support", "house-style")
    expect(read).to_have_count(0)


def test_only_the_latest_result_is_on_show(page, space):
    entry = note(space, "First.")
    page.goto(NOTES)
    start_adding(page, "Second.")
    press(page, "Add entry")
    expect_done(page, "added")
    page.get_by_label("New entry").fill("x" * 16_001)
    press(page, "Add entry")
    expect(page.get_by_role("alert")).to_contain_text("16,000")
    assert page.locator("#done").inner_text() == ""
    press(start_editing(page, entry, "Edited."), "Save entry")
    expect_done(page, "edited")
    expect(page.get_by_role("alert")).to_have_count(0)


def test_deleting_another_notebook_stays_in_this_one(page, space):
    first, second = (space.notebooks.create("support", CONTRACT, label=x) for x in ("Aa", "Bb"))
    page.goto(f"{NOTES}&notebook={first.id}")
    start_adding(page, "For the first.")
    press(page.locator(f"#notebook-{second.id}"), "Delete notebook")
    confirm(page, "Bb", "Delete")
    expect_done(page, "“Bb” was deleted.")
    expect(page.locator("#entries h2")).to_contain_text("notebook Aa")
    press(page, "Add entry")
    expect(page.locator("#entry-list")).to_contain_text("For the first.")
    assert space.store.entries()[0].notebook == first.id


def test_a_draft_for_a_deleted_notebook_does_not_pass_to_the_overlay(page, space):
    notebook = space.notebooks.create("support", CONTRACT, label="Move")
    page.goto(f"{NOTES}&notebook={notebook.id}")
    start_adding(page, "For the notebook.")
    press(page, "Delete notebook")
    confirm(page, "Move", "Delete")
    expect(page.get_by_label("Unsaved words")).to_have_value("For the notebook.")
    expect(page.get_by_label("New entry")).to_have_value("")


@pytest.mark.parametrize("counted_as_double", [True, False])
def test_a_double_click_removes_one_memory(page, space, sample, counted_as_double):
    write_files(sample, {f"memory/m{number}.memory.md": "Text.\n" for number in range(8)})
    for number in range(8):
        space.edit.attach("support", f"m{number}")
    page.goto("/agents/support")
    page.get_by_role("button", name="Stop reading m0").hover()
    page.evaluate("""new MutationObserver(() => window.gone ??= !document.getElementById("read-m0")
        || undefined).observe(document.body, {childList: true, subtree: true})""")
    page.mouse.down()
    page.mouse.up()
    page.wait_for_function("() => window.gone")
    page.mouse.down(click_count=1 + counted_as_double)
    page.mouse.up(click_count=1 + counted_as_double)
    page.wait_for_timeout(1000)
    assert len(space.agent("support").reads) == 9


def test_a_key_in_use_is_asked_about(page, space):
    note(space, "Prefers email.", key="contact")
    page.goto(NOTES)
    start_adding(page, "Prefers fax.")
    page.get_by_label("Key").fill("contact")
    press(page, "Add entry")
    expect(page.get_by_role("dialog")).to_contain_text("It reads: Prefers email.")
    page.get_by_role("dialog").get_by_text("Cancel").click()
    assert texts(space.store.entries()) == ["Prefers email."]
    press(page, "Add entry")
    confirm(page, "already has the key", "Replace")
    expect_done(page, "replaced")
    expect(page.get_by_label("New entry")).to_have_value("")
    assert texts(space.store.entries()) == ["Prefers fax."]


@pytest.mark.parametrize(
    ("pasted", "shown"), [("89 ", "“89␣”"), ("\xa089", "“\\xa089”"), ("8\u200b9", "“8\\u200b9”")]
)
def test_a_value_that_only_looks_the_same_is_asked_about(page, space, pasted, shown):
    page.goto(NOTES)
    page.get_by_label("contract_id").fill(pasted)
    press(page, "Show")
    expect(page.get_by_role("link", name="Did you mean 89?")).to_be_visible()
    start_adding(page, "Prefers fax.")
    press(page, "Add entry")
    expect(page.get_by_role("dialog")).to_contain_text(shown)
    assert space.store.entries() == []
    confirm(page, "only looks the same", "Add it there")
    expect_done(page, "added")
    assert space.store.entries()[0].scope == {"contract_id": pasted}, "nothing trims it"
    expect(page.locator("#overlays")).to_contain_text(f"contract_id={shown}")


@pytest.mark.parametrize("path", [NOTES, "/runs"])
def test_the_row_under_the_pointer_stays_there(page, space, path):
    page.set_viewport_size({"width": 1280, "height": 1400})
    first, second, third = (note(space, text) for text in "ABC")
    page.goto(path)
    page.wait_for_load_state("networkidle")
    row = page.locator(f"#entry-{second.id}, #run-{second.run}")
    row.hover()
    before = row.bounding_box()["y"]
    fourth = note(space, "D")
    expect(page.locator(f"#entry-{fourth.id}, #run-{fourth.run}")).to_be_attached()
    assert row.bounding_box()["y"] == pytest.approx(before, abs=1)
    if path == NOTES:
        space.store.forget_many([third.id, fourth.id])
        expect(page.locator("#entry-list > li")).to_have_count(2)
        assert row.bounding_box()["y"] == pytest.approx(before, abs=1)
        expect(page.locator(f"#entry-{first.id}")).to_be_visible()


def test_newer_rows_do_not_push_a_draft_off_the_page(page, space):
    entry = note(space, "First.")
    page.goto(NOTES)
    row = start_editing(page, entry, "Mine.")
    with space.run("support", CONTRACT) as run:
        run.remember_many(f"Fact {number}." for number in range(60))
    expect(page.get_by_text("Newer rows wait")).to_be_visible()
    press(row, "Save entry")
    expect(page.locator("#entry-list > li")).to_have_count(50)
    assert space.store.entries(id=entry.id)[0].text == "Mine."
    expect(page.get_by_text("Newer rows wait")).to_be_hidden()


@pytest.mark.parametrize("meanwhile", ["Mine, and more.", "First."])
def test_what_is_typed_during_a_save_stays_and_overwrites_nothing(page, space, meanwhile):
    entry = note(space, "First.")
    page.goto(NOTES)
    row = start_editing(page, entry, "Mine.")
    with answer_held(page):
        press(row, "Save entry")
        row.get_by_label("Text").fill(meanwhile)
    expect_done(page, "edited")
    space.store.edit(entry.id, "Theirs.")
    expect(row.locator(".text").first).to_have_text("Theirs.")
    expect(row.get_by_label("Text")).to_have_value(meanwhile)
    press(row, "Save entry")
    expect(page.get_by_role("dialog")).to_contain_text("It now reads: Theirs.")


def test_letters_for_a_correction_never_become_decisions(page, space):
    *_, last = (propose(space, f"Fact {name}.") for name in ("one", "two", "three"))
    page.goto("/review")
    with answer_held(page):
        page.keyboard.type("jajjeEx")
    expect_done(page, "Approved: “Fact one.”")
    page.keyboard.type("act")
    space.review.reject(last.id)
    expect(page.get_by_label("Unsaved words")).to_be_focused()
    page.keyboard.type(" jar")
    assert "Exact" in page.get_by_label("Unsaved words").input_value()
    assert [one.text for one in space.review.pending()] == ["Fact two."]


def test_a_form_with_a_text_comes_back_whole(page, space):
    page.goto(NOTES)
    start_adding(page, "Prefers fax.")
    page.get_by_label("Key").fill("contact")
    page.get_by_label("Pinned").check()
    page.goto("/memories/customer-notes?c.contract_id=89")
    expect(page.get_by_label("New entry")).to_have_value("")
    page.goto(f"{NOTES}&q=refund")
    press(page, "Add entry")
    expect_done(page, "added")
    [entry] = space.store.entries()
    assert (entry.text, entry.key, entry.pinned) == ("Prefers fax.", "contact", True)
    page.reload()
    expect(page.get_by_label("New entry")).to_have_value("")


def test_a_draft_returns_with_its_file(page, sample):
    page.goto("/seeds/house-style")
    page.get_by_role("textbox", name="Seed").fill("Mine.")
    path = sample / "memory/house-style.memory.md"
    away = path.rename(sample / "away")
    expect(page.get_by_label("Unsaved words")).to_have_value("Mine.")
    away.rename(path)
    expect(page.get_by_role("textbox", name="Seed")).to_have_value("Mine.")
    expect(page.get_by_label("Unsaved words")).to_have_count(0)


def test_a_form_for_one_customer_never_writes_for_all(page, space, sample):
    page.route("**/pulse", lambda route: route.abort())
    page.goto(NOTES)
    start_adding(page, "Private.")
    rewrite(sample / "memory/customer-notes.memory.md", "scope: contract_id\n", "")
    press(page, "Add entry")
    expect(page.get_by_role("alert")).to_contain_text("nothing was done")
    assert space.store.entries() == []


def test_an_answer_on_its_way_offers_no_cancel(page, space):
    note(space, "First.")
    page.goto(NOTES)
    press(page, "Forget")
    expect(page.get_by_role("link", name="Cancel")).to_be_visible()
    with answer_held(page):
        confirm(page, "First.", "Forget")
        expect(page.get_by_text("Cancel")).to_be_hidden()
        page.keyboard.press("Escape")
        expect(page.get_by_role("dialog")).to_be_visible()
    expect_done(page, "forgotten")


def test_a_view_link_takes_the_controls_from_other_tabs(page, space, links):
    note(space, "First.")
    page.goto(NOTES)
    start_adding(page, "Half a sen")
    page.context.new_page().goto(links[1])
    expect(page.locator("form[method=post]")).to_have_count(0)
    expect(page.get_by_text("this tab now acts as viewer (view only)")).to_be_visible()
