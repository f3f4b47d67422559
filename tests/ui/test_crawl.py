"""Follow all that the page offers: each number on Overview, and each control of each link."""

import re
from datetime import UTC, datetime
from urllib.parse import parse_qsl, urlsplit

import pytest
from playwright.sync_api import expect

from tests.page import base_of
from tests.support import GITHUB_TOKEN, write_files
from tests.ui.support import CONTRACT, note, on_sqlite, propose, rewrite, visit

NUMBERS = """(links) => links.map((link) => [
    link.getAttribute("href"),
    link.closest("svg") ? link.ariaLabel.split(": ")[1] : link.textContent.match(/^[\\d,]+/)?.[0],
]).filter(([, number]) => number)"""
CONTROLS = """async (address) => {
    const answer = await fetch(address);
    const page = new DOMParser().parseFromString(await answer.text(), "text/html");
    const all = (selector, what) => [...page.querySelectorAll(selector)].map(what);
    return {
        status: answer.status,
        text: page.querySelector("main").textContent,
        links: all("a[href^='/']", (link) => [link.getAttribute("href"), link.textContent.trim()]),
        actions: all("form[method=post] button:not([type])", (button) => {
            for (const one of button.form.querySelectorAll("[required]")) {
                one.value ||= one.options?.[1].value ?? "crawled";
            }
            return [button.form.getAttribute("action"), [...new FormData(button.form, button)]];
        }),
    };
}"""
SEND = """async ([action, fields]) => {
    const answer = await fetch(action, {method: "POST", body: new URLSearchParams(fields)});
    return [answer.status, await answer.text()];
}"""


def rows_behind(page, address):
    visit(page, address)
    found = page.locator("[data-rows] > [id]").count()
    more = page.locator("[rel=next]")
    return found + (rows_behind(page, more.get_attribute("href")) if more.count() else 0)


def test_each_number_on_overview_leads_to_as_many_rows(page, space, sample):
    rewrite(sample / "memory/customer-notes.memory.md", "shared:", "max_entries: 3\nshared:")
    space.edit.attach("support", "customer-notes", options={"budget": 100})
    space.edit.attach("support", "house-style", options={"optional": True})
    for number in range(101, 156):
        note(
            space, f"Contract {number} {'is' if number % 2 else 'was'} paid by email.", str(number)
        )
    for text, year in ("Prefers email.", 2019), ("Has a cat.", 2024), ("Is paid by email.", 2025):
        with space.run("support", CONTRACT) as run:
            run.remember(text, stated=datetime(year, 3, 1, tzinfo=UTC))
    note(space, "Waits.", "89", review=True)
    rewrite(sample / "memory/house-style.memory.md", "description:", "scope: [\ndescription:")
    with space.run("support", {"contract_id": "1"}) as run:
        for query in ("zebra", "Zebra", "unicorn", *("x " * 200 + end * 900 for end in "yz")):
            run.recall(query)
        run.call("remember", {"text": ""})
        run.call("recall", {"limit": "many"})
    for days, entries in {"7": 55, "all": 58}.items():
        visit(page, f"/overview?days={days}")
        expect(page.locator("#plot-entries figcaption a")).to_have_text(str(entries))
        numbers = page.locator("main a").evaluate_all(NUMBERS)
        for address, number in numbers:
            assert rows_behind(page, address) == int(number.replace(",", "")), address
        kinds = {dict(parse_qsl(urlsplit(one).query)).get("figure") for one, _ in numbers}
        assert len(kinds) == 9 and len(numbers) > 18


@on_sqlite
@pytest.mark.parametrize("kind", ["manage", "view", "manage:default", "view:default", "bundle"])
def test_each_control_that_a_link_is_shown_works(
    browser, served, space, sample, store, tmp_path, kind
):
    space.store.undo(note(space, "Undone.").run)
    space.store.forget(note(space, "Forgotten.").id)
    space.review.reject(propose(space, "Rejected.").id)
    entry, _ = note(space, "Prefers fax.", key="contact"), note(space, "prefers fax")
    propose(space, "In conflict.", key="contact")
    space.store.edit(entry.id, pin=True)
    propose(space, "Waits.")
    space.notebooks.create("support", CONTRACT, label="Move")
    space.run("support", CONTRACT, prompt=False).close()
    note(space.for_instance("staging"), "Elsewhere.")
    secret = f"---\nspacekit: {{ignore: [credential]}}\n---\n{GITHUB_TOKEN}\n"
    write_files(sample, {"memory/spare.memory.md": "Unbound.\n", "memory/secret.memory.md": secret})
    files = (
        space.pack(tmp_path / "space.zip") and tmp_path / "space.zip"
        if kind == "bundle"
        else sample
    )
    user = "lee" if kind == "bundle" else f"lee:{kind}"
    with (
        served("--space", files, "--store", store, "--user", user, links=3) as (*_, link),
        browser.new_context(base_url=base_of(link)) as tabs,
    ):
        (page := tabs.new_page()).goto(link)
        addresses, actions, labels = ["/"], [], set()
        for address in addresses:  # Slow parts too, by their links for a browser with no scripts.
            found = page.evaluate(CONTROLS, address)
            assert found["status"] == 200, address
            assert not re.search("cannot be changed|built no prompt|No waiting", found["text"]), (
                address
            )
            assert GITHUB_TOKEN not in str(found), address
            actions += [
                one
                for one in found["actions"]
                if _without_way_back(one) not in map(_without_way_back, actions)
            ]
            labels |= {label for _, label in found["links"]}
            for href in dict.fromkeys(href.partition("#")[0] for href, _ in found["links"]):
                addresses += [href] * (href not in addresses)
        assert len(addresses) > 40
        assert bool(actions) == ("Export or erase" in labels) == ("view" not in kind)
        assert ("Edit seed" in labels) == ("New agent" in labels) == (kind == "manage")
        for action in actions:
            status, text = page.evaluate(SEND, action)
            # An earlier one may have used up what this acts on, but none is beyond the link.
            assert status == 200 or (status == 400 and re.search(_USED_UP, text)), (action, text)


_USED_UP = "already|no longer reads|has changed|was changed|No proposal is selected"


def _without_way_back(action):
    return action[0], [field for field in action[1] if field[0] != "back"]
