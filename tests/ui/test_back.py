"""The Back button, in Chromium and Firefox."""

import pytest
from selenium.webdriver.support.select import Select

from tests.support import write_files
from tests.ui.real_browsers import Tab, type_over
from tests.ui.support import NOTES, note, on_sqlite, propose, rewrite

pytestmark = on_sqlite

FORMS = """
const valueOf = (one) => (one.type === "checkbox" ? one.checked : one.value);
const forms = (page) => [...page.querySelectorAll("form")].map((form) => {
  const hidden = [...form.querySelectorAll("[type=hidden]")].map((one) => [one.name, one.value]);
  const shown = [...form.elements].filter((one) => !one.matches("button, [type=hidden]"));
  return {
    action: form.getAttribute("action"),
    hasText: Boolean(form.querySelector("textarea")),
    hidden: Object.fromEntries(hidden),
    shown: Object.fromEntries(shown.map((one) => [one.name, valueOf(one)])),
  };
});
const answer = arguments[0];
fetch(location.href).then((reply) => reply.text()).then((html) => {
  answer([forms(document), forms(new DOMParser().parseFromString(html, "text/html"))]);
});
"""


@pytest.fixture
def tab(driver, links):
    driver.set_window_size(1300, 2400)
    yield Tab(driver, links[0])
    driver.get("about:blank")


def test_an_entry_goes_to_the_contract_that_the_field_shows(tab, space):
    tab.open("/memories/customer-notes?c.contract_id=90")
    tab.type("#filter [name='c.contract_id']", "89")
    tab.click("#filter button")
    tab.until(lambda: "=89" in tab.driver.current_url)
    tab.back()
    tab.type("#add textarea", "Prefers fax.")
    tab.save("#add", "added")
    [entry] = space.store.entries()
    assert entry.scope["contract_id"] == tab.value("#filter [name='c.contract_id']") == "90"
    assert "contract_id=90" in tab.one("h1").text
    assert "contract_id 90" in tab.one("#add form").text


def test_a_draft_returns_to_its_own_row(tab, space):
    mine = note(space, "Mine.", "88")
    tab.open("/memories/customer-notes")
    tab.type(f"#entry-{mine.id} textarea", "Mine, corrected.")
    tab.click(f"#entry-{mine.id} .tools > a")
    tab.until(lambda: mine.id in tab.driver.current_url)
    other = note(space, "Another customer's.", "89")
    tab.back()
    tab.until(lambda: tab.value(f"#entry-{other.id} textarea") == "Another customer's.")
    assert tab.value(f"#entry-{mine.id} textarea") == "Mine, corrected."
    tab.save(f"#edit-{mine.id}", "edited")
    stored = {entry.id: entry.text for entry in space.store.entries()}
    assert stored == {mine.id: "Mine, corrected.", other.id: "Another customer's."}


def test_saving_a_budget_after_back_keeps_the_other_options(tab, space, sample):
    tab.open("/agents/support")
    form = "#read-house-style details"
    tab.one(f"{form} [name=load]").send_keys("relevant")  # A click would send no input event.
    tab.save(form, "Saved")
    tab.one(f"{form} [name=load]").send_keys("full")
    tab.open("/runs")
    space.edit.attach("support", "house-style", options={"limit": 7})
    tab.back()
    tab.type(f"{form} [name=budget]", "500")
    tab.save(form, "Saved")
    read = space.agent("support").read_of("house-style")
    assert (read.load, read.limit, read.budget) == ("relevant", 7, 500)


def change(control, number):
    """As a person would, since browsers restore only what was typed or picked."""
    kind = control.get_property("type")
    if kind == "checkbox":
        control.send_keys(" ")
    elif kind == "select-one":
        choices = Select(control).options
        next((one for one in choices if not one.is_selected()), choices[0]).click()
    else:
        type_over(control, {"number": "1", "date": "01012031"}.get(kind, f"typed {number}"))


def test_after_back_each_form_shows_what_a_save_would_act_on(tab, space, sample):
    write_files(sample, {"memory/spare.memory.md": "Unbound.\n"})
    note(space.for_instance("staging"), "Elsewhere.")
    entry, _ = note(space, "First."), propose(space, "Proposed.")
    paths = ["/", "/new-agent", "/agents/support?c.contract_id=88", NOTES, "/entries", "/review"]
    paths += ["/seeds/house-style", "/instructions/support", f"/entries/{entry.id}"]
    paths += ["/overview", "/runs", "/audit"]
    for number, path in enumerate(paths):
        tab.open(path)
        controls = tab.all("input:not([type=hidden]), select, textarea")
        assert len(controls) > 1, path
        for place, control in enumerate(controls):
            change(control, place)
        typed, _ = tab.driver.execute_async_script(FORMS)
        tab.open("/cases")
        note(space, f"Remembered meanwhile, {number}.")
        space.review.reject(space.review.pending()[0].id)
        propose(space, f"Proposed meanwhile, {number}.")
        space.edit.attach("support", "house-style", options={"limit": 4 + number})
        rewrite(sample / "memory/house-style.memory.md", "# House", f"Line {number}.\n\n# House")
        tab.back()
        tab.until(lambda: is_current(*tab.driver.execute_async_script(FORMS)))
        for form, fresh in zip(*tab.driver.execute_async_script(FORMS), strict=True):
            drafts = [one["shown"] for one in typed if target(one) == target(form)]
            for name, value in form["shown"].items():
                own = [draft[name] for draft in drafts if form["hasText"]]
                assert value in (fresh["shown"][name], *own), (path, form["action"], name)


def is_current(forms, fresh):
    return [form["hidden"] for form in forms] == [form["hidden"] for form in fresh]


def target(form):
    names = "id", "agent", "memory", "notebook", "instance", "c.contract_id"
    return form["action"], {name: form["hidden"][name] for name in names if name in form["hidden"]}
