"""Who may see and change what, over real HTTP."""

import io
import re
from contextlib import contextmanager

import httpx
import pytest

from spacekit import RefusedError, Space
from spacekit.ui.app import ACTIONS, PAGES
from tests.page import base_of
from tests.support import cli, remember, snapshot

CONTRACT = {"contract_id": "88"}
SLOW_PARTS = [
    *(("/overview", part) for part in ("stats", "plots", "insights")),
    ("/overview/rows", "rows"),
    ("/runs", "totals"),
    ("/entries", "found"),
    ("/entries", "totals"),
    ("/compaction/customer-notes", "compaction"),
    ("/cases", "cases"),
]


@pytest.fixture
def run(sample):
    with Space.open(sample) as space:
        return remember(space, "Prefers email.", agent="support", context=CONTRACT).entry.run


@contextmanager
def client_of(link, sign_in=True):
    with httpx.Client(base_url=base_of(link), headers={"origin": base_of(link)}) as client:
        if sign_in:
            assert client.get(link).status_code == 303
        yield client


def state(sample):
    with Space.open(sample) as space:
        space.store.export(copy := io.StringIO())
    return copy.getvalue().split("\n")[1:], snapshot(sample / "memory"), snapshot(sample / "agents")


@pytest.fixture
def pages(sample, run):
    with Space.open(sample) as space:
        [entry] = space.store.entries()
    names = {
        "/agents": "support",
        "/instructions": "support",
        "/memories": "customer-notes",
        "/seeds": "customer-notes",
        "/compaction": "customer-notes",
        "/runs": run,
        "/entries": entry.id,
    }
    return [re.sub(r"(/\w+)/\{.*\}", lambda m: f"{m[1]}/{names[m[1]]}", path) for path in PAGES]


def form(run):
    fields = {"agent": "support", "memory": "customer-notes", "c.contract_id": "88", "run": run}
    return fields | {"text": "New.", "days": "1", "confirmed": "yes"}


def test_without_a_token_nothing_is_told(served, sample, run, pages):
    with Space.open(sample) as space:
        agents_token = space.tokens.create("support", CONTRACT).token
    before = state(sample)
    with served("--space", sample) as (link, _), client_of(link, sign_in=False) as client:
        client.headers["authorization"] = f"Bearer {agents_token}"
        answers = [
            client.get(path) for path in (*pages, f"/?token={agents_token}", "/?token=", "/x")
        ]
        answers += [client.post(path, data=form(run)) for path in ACTIONS]
    assert {answer.status_code for answer in answers} == {401}
    assert len({answer.text for answer in answers}) == 1 and "support" not in answers[0].text
    assert state(sample) == before
    with Space.open(sample) as space, pytest.raises(RefusedError):
        space.tokens.verify(link.partition("=")[2])


def test_the_link_becomes_a_guarded_cookie(served, sample):
    with served("--space", sample) as (link, _), client_of(link, sign_in=False) as client:
        cookie = client.get(link).headers["set-cookie"]
        assert "HttpOnly" in cookie and "SameSite" in cookie and link[-20:] not in cookie
        assert "default-src 'none'" in client.get("/").headers["content-security-policy"]


@pytest.mark.parametrize(
    ("options", "which"), [([], 1), (["--read-only"], 0), (["--user", "lee:view"], 2)]
)
def test_a_view_link_sees_all_and_changes_nothing(served, sample, run, pages, options, which):
    before = state(sample)
    with (
        served("--space", sample, *options, links=which + 1) as links,
        client_of(links[which]) as client,
    ):
        for answer in map(client.get, pages):
            assert answer.status_code == 200 and 'method="post"' not in answer.text
        assert {client.post(path, data=form(run)).status_code for path in ACTIONS} == {403}
        assert {client.get(path, params=form(run)).status_code for path in ACTIONS} == {405}
    assert state(sample) == before


def test_other_origins_and_hosts_are_refused(served, sample, run):
    before = state(sample)
    with served("--space", sample) as (link, _), client_of(link) as client:
        for origin in ("https://example.com", "null", "http://127.0.0.1:1", ""):
            headers = {"origin": origin}
            assert client.post("/do/undo", data=form(run), headers=headers).status_code == 403
            assert client.get("/runs", headers=headers).status_code == 403
        del client.headers["origin"]
        assert client.post("/do/undo", data=form(run)).status_code == 403
        assert client.get("/", headers={"host": "example.com"}).status_code == 403
    assert state(sample) == before


def test_a_named_link_is_the_actor(served, sample, run):
    with (
        served("--space", sample, "--user", "lee", links=3) as links,
        client_of(links[2]) as client,
    ):
        answer = client.post("/do/add-entry", data=form(run) | {"back": "//example.com"})
        assert answer.headers["location"].startswith("/?done=")
    with Space.open(sample) as space:
        assert space.traces.events()[0]["actor"] == "lee"


def test_a_link_for_one_instance_reaches_no_other_and_no_file(served, sample, run, pages):
    with Space.open(sample, instance="eu") as space:
        remember(space, "Prefers fax.", agent="support", context=CONTRACT)
    before = state(sample)
    with (
        served("--space", sample, "--user", "lee:manage:eu", links=3) as links,
        client_of(links[2]) as client,
    ):
        assert "Prefers fax." in client.get("/memories/customer-notes").text
        assert not any("Prefers email." in client.get(path).text for path in pages)
        other = {"instance": "default"}
        answers = [client.get(path, params=other) for path in pages]
        answers += [client.post(path, data=form(run) | other) for path in ACTIONS]
        answers += [client.post("/do/detach", data=form(run))]
        assert {answer.status_code for answer in answers} == {403}
        assert "/do/detach" not in client.get("/agents/support").text
        assert client.post("/do/undo", data=form(run)).status_code == 404
        assert state(sample) == before
        assert client.post("/do/add-entry", data=form(run)).status_code == 303
    with Space.open(sample, instance="eu") as space:
        assert {entry.text for entry in space.store.entries()} == {"Prefers fax.", "New."}


def test_bad_requests_get_advice(served, sample, pages):
    names = """page since context notebook agent q text entry memory status run actor kind words
        where days least figure group nth paths done overlays c.contract_id id verdict metadata"""
    odd = dict.fromkeys(names.split(), "\0=")
    with served("--space", sample) as (link, _), client_of(link) as client:
        answers = [client.get(path, params={name: odd[name]}) for path in pages for name in odd]
        answers += [
            client.get(path, params={name: odd[name], "part": part})
            for path, part in SLOW_PARTS
            for name in odd
        ]
        answers += [client.post(path, data=data) for path in ACTIONS for data in ({}, odd)]
    assert {answer.status_code for answer in answers} <= {200, 400, 404}


def test_a_bundles_files_are_read_only(served, sample, tmp_path, run):
    Space.open(sample).pack(tmp_path / "bundle.zip")
    arguments = ("--space", tmp_path / "bundle.zip", "--store", sample / ".spacekit/store.db")
    with served(*arguments) as (link, _), client_of(link) as client:
        assert "/do/detach" not in client.get("/agents/support").text
        assert client.post("/do/detach", data=form(run)).status_code == 400
        assert "Prefers email." in client.get("/memories/customer-notes").text


def test_entries_are_paged_and_instances_kept_apart(served, sample):
    with Space.open(sample, instance="prod-eu") as space, space.run("support", CONTRACT) as run:
        run.remember_many(f"Fact {number}." for number in range(120))
    with served("--space", sample) as (link, _), client_of(link) as client:
        assert (
            "Fact" not in (home := client.get("/memories/customer-notes").text)
            and "prod-eu" in home
        )
        query = {"instance": "prod-eu", "c.contract_id": 88, "page": 3}
        last = client.get("/memories/customer-notes", params=query).text
    assert (
        set(re.findall(r"Fact (\d+)", last)) == set(map(str, range(20))) and "120 entries" in last
    )


def test_a_store_that_did_not_exist_is_mentioned(sample, tmp_path):
    # The host is refused after the store is opened, so the command ends by itself.
    done = cli("ui", "--store", tmp_path / "typo.db", "--host", "", cwd=sample, code=1)
    assert "There is no store at" in done.stderr


def test_a_host_name_that_could_never_match_is_refused(sample):
    done = cli("ui", "--port", "0", "--allowed-host", "https://example.com", cwd=sample, code=1)
    assert "no scheme" in done.stderr and done.stdout == ""
