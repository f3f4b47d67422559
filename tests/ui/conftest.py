import pytest
from playwright.sync_api import expect, sync_playwright

from spacekit import Space
from tests.page import base_of, chromium
from tests.page import served as serve
from tests.support import commit_all
from tests.ui import real_browsers


@pytest.fixture
def served():
    """Starts `spacekit ui`. As a fixture, it gives its tests the `server` marker."""
    return serve


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=15_000)
    with sync_playwright() as playwright:
        yield chromium(playwright)


@pytest.fixture(scope="module", params=[real_browsers.chromium, real_browsers.firefox])
def driver(request):
    with request.param() as driver:
        yield driver


@pytest.fixture
def space(sample, store):
    commit_all(sample)
    with Space.open(sample, store) as space:
        yield space


@pytest.fixture
def links(served, space, sample, store):
    """One that can manage, and one that can only view."""
    with served("--space", sample, "--store", store) as links:
        yield links


@pytest.fixture
def page(browser, links):
    link = links[0]
    with browser.new_context(base_url=base_of(link)) as context:
        page, faults, requested = context.new_page(), [], []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Security Policy" in line.text and faults.append(line))
        page.on("request", lambda request: requested.append(request.url))
        page.goto(link)
        yield page
    assert faults == []
    assert all(url.removeprefix("blob:").startswith(base_of(link)) for url in requested)
