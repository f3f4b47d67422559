"""The page's straight paths, in real Chromium and on both stores."""

import pytest
from playwright.sync_api import expect

from tests.support import cli, git, remember, write_files
from tests.ui.support import CONTRACT, NOTES, changed_lines, confirm, visit


def test_binding_a_memory_is_a_small_diff(page, sample, space):
    page.get_by_text("New memory").click()
    page.get_by_label("Name").fill("prices")
    page.get_by_role("button", name="Create memory").click()
    expect(page.get_by_text("No agent uses this memory.").first).to_be_visible()
    page.get_by_role("link", name="Canvas").click()
    page.locator("[data-node='agent support']").click()
    page.get_by_label("Memory to read").select_option("prices")
    page.get_by_role("button", name="Add to read set").click()
    expect(page.locator("#read-prices")).to_be_visible()
    assert changed_lines(sample) == ["+    - prices"]

    prices = page.locator("#read-prices")
    prices.get_by_text("Options", exact=True).click()
    prices.get_by_label("Load").select_option("relevant")
    prices.get_by_label("Weight of question").fill("2")
    prices.get_by_role("button", name="Save options").click()
    expect(prices.locator(".tag")).to_have_text(["relevant", "fields question=2"])
    assert space.agent("support").read_of("prices").fields == (("question", 2),)
    assert len(changed_lines(sample)) <= 4

    page.get_by_role("button", name="Stop reading prices").click()
    expect(prices).to_have_count(0)
    assert changed_lines(sample) == []
    page.goto("/memories/prices")
    page.get_by_role("button", name="Delete memory").click()
    confirm(page, "memory/prices.memory.md", "Delete")
    expect(page.get_by_role("heading", name=sample.name)).to_be_visible()
    assert git(sample, "status", "--porcelain") == ""
    assert [run.actor for run in space.traces.runs()] == ["kim"] * 5


@pytest.mark.parametrize("was_on", [False, True])
def test_rerank_is_turned_on_and_off(page, space, was_on):
    space.edit.attach("support", "house-style", options={"rerank": was_on or None})
    page.goto("/agents/support")
    read = page.locator("#read-house-style")
    read.get_by_text("Options", exact=True).click()
    expect(read.get_by_label("Rerank")).to_be_checked(checked=was_on)
    read.get_by_label("Rerank").click()
    read.get_by_role("button", name="Save options").click()
    expect(read.locator(".tag", has_text="rerank")).to_have_count(0 if was_on else 1)
    assert space.agent("support").read_of("house-style").rerank is not was_on


def test_a_setting_that_changed_meanwhile_is_not_overwritten_unasked(page, sample):
    page.goto("/agents/support")
    page.get_by_label("Memory to write to").select_option("house-style")
    path = sample / "agents/support.agent.md"
    text = path.read_text().replace("  write: customer-notes\n", "") + "Saved in an editor.\n"
    path.write_text(text)
    expect(page.get_by_text("Saved in an editor.")).to_be_visible()
    page.get_by_role("button", name="Set write target").click()
    expect(page.get_by_role("dialog")).to_contain_text("The write target is now not set.")
    assert path.read_text() == text
    confirm(page, "changed after you began", "Overwrite")
    expect(page.get_by_text("Saved to the agent's file")).to_be_visible()
    assert "write: house-style" in path.read_text() and "Saved in an editor." in path.read_text()


def test_a_count_that_is_out_of_date_is_asked_again(page, space):
    remember(space, "First.", agent="support", context=CONTRACT)
    page.goto(NOTES)
    page.get_by_role("button", name="Clear overlay").click()
    expect(page.get_by_role("dialog")).to_contain_text("Forget 1 entry")
    remember(space, "Second.", agent="support", context=CONTRACT)
    confirm(page, "Forget 1 entry", "Clear overlay")
    expect(page.get_by_role("alert")).to_contain_text("nothing was done")
    expect(page.get_by_text("Cancel")).to_be_focused()
    assert len(space.store.entries()) == 2
    confirm(page, "Forget 2 entries", "Clear overlay")
    expect(page.get_by_text("The overlay was cleared of")).to_be_visible()


def test_edit_search_and_forget_an_entry(page, space):
    entry = remember(space, "Prefers fax.", agent="support", context=CONTRACT).entry
    page.goto(NOTES)
    item = page.locator(f"#entry-{entry.id}")
    item.get_by_text("Edit", exact=True).click()
    item.get_by_label("Text").fill("Prefers email.")
    item.get_by_role("button", name="Save entry").click()
    expect(page.get_by_role("status").filter(has_text="entry")).to_be_visible()
    expect(item.get_by_text("Edit", exact=True)).to_be_focused()
    item.get_by_role("link", name="History").click()
    expect(page.locator("#history li")).to_contain_text("Prefers fax.")
    page.get_by_role("link", name="customer-notes").click()
    page.get_by_label("What would support recall?").fill("emails")
    page.keyboard.press("Enter")
    [hit], _ = space.overlay("customer-notes", "support", CONTRACT).recall("emails")
    expect(page.locator("#search li")).to_contain_text(f"{hit.score:.2f} runtime Prefers email.")
    item.get_by_role("button", name="Forget").click()
    page.get_by_role("dialog").get_by_text("Cancel").click()
    assert len(space.store.entries()) == 1
    item.get_by_role("button", name="Forget").click()
    confirm(page, "Prefers email.", "Forget")
    expect(item).to_have_count(0)
    page.get_by_role("link", name="Audit").click()
    expect(page.locator("tbody tr")).to_contain_text(
        ["kim Forgot an entry", "kim Edited or pinned"], use_inner_text=True
    )
    assert len(space.traces.runs(people=False)) == 1, "looking adds no runs"


def test_follow_a_run_live_and_undo_it(page, space):
    page.goto("/runs")
    with space.run("support", CONTRACT) as run:
        page.get_by_role("link", name=run.id).click()
        expect(page.locator(".timeline li")).to_have_count(3)
        run.remember("A bad fact.")
        run.call("remember", {"text": ""})
        expect(page.locator(".timeline li.bad")).to_contain_text("The text is empty.")
    expect(page.locator(".timeline li").last).to_contain_text("run.finished")
    page.get_by_role("button", name="Undo this run").click()
    confirm(page, "1 entry that it added will go", "Undo")
    expect(page.get_by_text("Undone.")).to_be_visible()
    assert space.store.entries() == []
    page.get_by_role("link", name="Replay the prompt").click()
    assert page.locator("pre").text_content() == run.prompt


def test_live_updates_keep_what_is_being_typed(page, space, sample, store):
    entry = remember(space, "First.", agent="support", context=CONTRACT).entry
    page.goto(NOTES)
    item = page.locator(f"#entry-{entry.id}")
    item.get_by_text("Edit", exact=True).click()
    item.get_by_label("Text").fill("Half a sen")
    cli(
        "remember",
        "support",
        "Second.",
        "--context",
        "contract_id=88",
        "--store",
        store,
        cwd=sample,
    )
    expect(page.locator("#entry-list > li").first).to_contain_text("Second.")
    path = sample / "memory/customer-notes.memory.md"
    path.write_text(path.read_text() + "\nA new line of the seed.\n")
    expect(page.locator("#seed")).to_contain_text("A new line of the seed.")
    page.keyboard.type("tence.")
    expect(item.get_by_label("Text")).to_have_value("Half a sentence.")


def test_a_change_keeps_the_text_of_other_forms(page, space):
    first, second = (remember(space, text, agent="support", context=CONTRACT) for text in "AB")
    page.goto(NOTES)
    kept = page.locator(f"#entry-{first.entry.id}")
    kept.get_by_text("Edit", exact=True).click()
    kept.get_by_label("Text").fill("Half a sen")
    page.locator(f"#entry-{second.entry.id}").get_by_role("button", name="Forget").click()
    confirm(page, "contract_id 88", "Forget")
    expect(page.locator("#entry-list > li")).to_have_count(1)
    expect(kept.get_by_label("Text")).to_have_value("Half a sen")
    assert "done=" not in page.url


def test_adding_clearing_and_notebooks(page, space):
    page.goto(NOTES)
    page.get_by_label("Label").fill("Move")
    page.get_by_role("button", name="Create notebook").click()
    page.get_by_role("link", name="Move").click()
    page.get_by_text("Add an entry").click()
    page.get_by_label("New entry").fill("x" * 16_001)
    page.get_by_role("button", name="Add entry").click()
    expect(page.get_by_role("alert")).to_contain_text("16,000")
    page.get_by_label("New entry").fill("Moves in May.")
    page.get_by_role("button", name="Add entry").click()
    expect(page.get_by_text("The entry was added: “Moves in May.”")).to_be_visible()
    [entry] = space.store.entries()
    assert (entry.actor, entry.notebook) == ("kim", space.notebooks.list()[0].id)
    page.get_by_role("button", name="Clear overlay").click()
    confirm(page, "Forget 1 entry in customer-notes?", "Clear overlay")
    expect(page.get_by_text("The overlay was cleared of")).to_be_visible()
    page.get_by_role("button", name="Delete notebook").click()
    confirm(page, "Move and its 0 entries", "Delete")
    expect(page.get_by_text("“Move” was deleted.")).to_be_visible()
    assert space.notebooks.list() == []


def test_a_late_refresh_does_not_cover_the_result_of_a_form(page, space):
    notebook = space.notebooks.create("support", {"contract_id": 88}, label="Move")
    page.goto(NOTES)
    page.get_by_role("link", name="Move").click()
    expect(page.get_by_role("button", name="Delete notebook")).to_be_visible()
    held = []
    page.route(
        lambda url: "/memories/" in url and notebook.id in url, lambda route: held.append(route)
    )
    with page.expect_request(lambda request: "/memories/" in request.url):
        space.run("support", {"contract_id": 89}).close()
    page.get_by_role("button", name="Delete notebook").click()
    confirm(page, "Move and its 0 entries", "Delete")
    expect(page.get_by_text("“Move” was deleted.")).to_be_visible()
    with page.expect_request(lambda request: "pulse" in request.url):
        held[0].continue_()
    assert page.get_by_text("It may have expired").count() == 0


def test_markup_stays_text(page, space, sample):
    markup = "\"'></textarea><b id=pwned>x</b><script>alert(1)</script>"
    seed = f"{markup}\n\n![chart](https://example.com/x.png) [go](javascript:alert(1)) [do](/do)\n"
    write_files(sample, {"memory/house-style.memory.md": seed + "\n| a |\n|--:|\n| b |\n"})
    context = {"contract_id": markup}
    with space.run("support", context, {"question": markup}, session=markup) as run:
        run.remember_many([{"text": markup + "1", "key": markup}, {"text": markup, "key": markup}])
        run.recall(markup)
    with space.run("support", context, review=True) as held:
        held.remember(markup + "2", key=markup, metadata={markup: markup})
    space.notebooks.create("support", context, label=markup, actor=markup)
    paths = ["/memories/house-style", "/memories/customer-notes", "/runs", "/audit"]
    paths += [f"/memories/customer-notes?c.contract_id={markup}&q={markup}&words={markup}"]
    paths += [
        f"/entries/{space.store.entries()[0].id}",
        f"/runs/{run.id}",
        f"/runs/{run.id}/replay",
        f"/agents/support?c.contract_id={markup}",
        f"/runs?entry={space.store.entries()[0].id}",
        f"/entries?words={markup}",
        f"/entries?c.contract_id={markup}",
        f"/runs/{held.id}",
        *("/review", "/overview/rows"),
    ]
    for path in paths:
        visit(page, path)
        assert markup in page.locator("main").inner_text(), path
        assert page.locator("#pwned, main script, main img, .prose a[href]").count() == 0, path
    page.goto("/seeds/house-style")
    expect(page.get_by_role("textbox", name="Seed")).to_have_value(space.memory("house-style").seed)
