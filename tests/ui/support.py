"""What the page's tests share. They work on a copy of `sample_space`."""

from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from tests.support import git, remember

CONTRACT = {"contract_id": "88"}
NOTES = "/memories/customer-notes?c.contract_id=88"

on_sqlite = pytest.mark.parametrize("store", ["sqlite"], indirect=True)
"""For what happens in the browser, whatever the store."""


def note(space, text, contract="88", key=None, **options):
    context = {"contract_id": contract}
    return remember(space, text, key, agent="support", context=context, **options).entry


def propose(space, text, key=None):
    return note(space, text, key=key, review=True)


def changed_lines(sample):
    lines = git(sample, "diff", "-U0").splitlines()
    return [line for line in lines if line[0] in "+-" and line[:3] not in ("+++", "---")]


def rewrite(path, old, new):
    """As someone would in a text editor."""
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def visit(page, path):
    """Open a page, and wait for its slow parts."""
    page.goto(path)
    expect(page.locator("[data-waiting]")).to_have_count(0)


@contextmanager
def answer_held(page):
    """A change that is sent in the block reaches the server only at its end."""
    held = []
    page.route(
        "**/do/*",
        lambda route: route.continue_() if "check" in route.request.url else held.append(route),
    )
    yield
    while not held:
        page.wait_for_timeout(20)
    held[0].continue_()
    page.unroute("**/do/*")


@contextmanager
def requests_held(page, address):
    """The server gets these requests only at the end of the block."""
    held, is_over = [], False
    page.route(address, lambda route: route.continue_() if is_over else held.append(route))
    yield
    is_over = True
    for route in held:
        route.continue_()


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def confirm(page, question, verb):
    expect(page.get_by_role("dialog")).to_contain_text(question)
    page.get_by_role("dialog").get_by_role("button", name=verb).click()


def expect_done(page, message):
    expect(page.locator("#done")).to_contain_text(message)


def options_of(page, memory):
    read = page.locator(f"#read-{memory}")
    read.get_by_text("Options", exact=True).click()
    return read


def start_editing(page, entry, text):
    row = page.locator(f"#entry-{entry.id}")
    row.get_by_text("Edit", exact=True).click()
    row.get_by_label("Text").fill(text)
    return row


def start_adding(page, text):
    page.get_by_text("Add an entry", exact=True).click()
    page.get_by_label("New entry").fill(text)
