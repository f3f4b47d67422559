"""The routes do what the library does, and fail with a code."""

import asyncio
import json

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families
from starlette.applications import Starlette
from starlette.routing import Mount

from spacekit import Space
from spacekit.server import application
from tests.integrations.mcp.test_mcp import HELLO, connected, said
from tests.server.support import FILES, of, serving
from tests.support import GITHUB_TOKEN, cli, cli_json, json_lines, shown, texts, write_files

ANN, BOB = of("ann"), of("bob")


def test_a_service_serves_its_users_with_one_token(served, tokens, space, root, store):
    token, fact = tokens.service, {"text": "Likes tea.", "key": "drink", "metadata": {"n": 1}}
    first = served(token, "POST /v1/remember", ANN | fact)
    again = served(token, "POST /v1/remember", ANN | fact)
    assert (again["outcome"], again["entry"]["id"]) == ("duplicate", first["entry"]["id"])
    served(token, "POST /v1/remember", of(7) | {"text": "Likes 茶.", "key": None})
    assert shown(served(token, "POST /v1/prompt", of("7"))["prompt"]) == ["Likes 茶."]
    assert shown(served(tokens.agent, "POST /v1/prompt")["prompt"]) == ["Likes tea."]
    found = served(token, "POST /v1/recall", ANN | {"query": "tea", "where": {"n": 1}})
    assert [hit["text"] for hit in found["hits"]] == ["Likes tea."]
    options = ("--context", "tenant=t1", "--context", "user=ann", "--store", store)
    assert (
        found["hits"]
        == cli_json("recall", "a", "tea", "--where", "n=1", *options, cwd=root)["hits"]
    )
    assert first.keys() == cli_json("remember", "a", "Other.", *options, cwd=root).keys()

    assert [tool["name"] for tool in served(token, "POST /v1/tools", ANN)["tools"]] == [
        "remember",
        "recall",
    ]
    call = served(
        token, "POST /v1/call", BOB | {"name": "remember", "arguments": '{"text": "Hi."}'}
    )
    assert not call["refused"] and space.traces.summary(call["run"]).context["user"] == "bob"
    for name, arguments in (
        ("forget", {"key": "drink"}),
        ("remember", {"text": "x", "user": "ann"}),
    ):
        assert served(token, "POST /v1/call", BOB | {"name": name, "arguments": arguments})[
            "refused"
        ]
    assert served(token, "POST /v1/forget", ANN | {"key": "drink"})["entry"]["text"] == "Likes tea."
    assert {run.status for run in space.traces.runs()} == {"ok"}


def test_sessions_and_notebooks(served, tokens, space):
    token, path = tokens.service, "/v1/sessions/chat/1/messages"
    served(token, f"POST {path}", ANN | {"messages": [{"role": "user"}, "two", 3]})
    page = served(token, f"GET {path}", context="user=ann", limit=2)
    assert (page["messages"], page["next_offset"]) == ([{"role": "user"}, "two"], 2)
    assert served(tokens.agent, f"GET {path}", offset=2)["messages"] == [3]
    space.run("a", {"tenant": "t1", "user": "ann", "desk": '":"'}, session="wider").close()
    assert [one["id"] for one in served(tokens.agent, "GET /v1/sessions")["sessions"]] == ["chat/1"]

    made = served(token, "POST /v1/notebooks", ANN | {"label": "Trip", "key": "k"})
    assert served(token, "POST /v1/notebooks", ANN | {"key": "k"}) == made
    space.notebooks.create("a", {"tenant": "t1", "user": "ann", "desk": "2"})
    served(token, "POST /v1/remember", ANN | {"notebook": made["id"], "text": "Day one."})
    [listed] = served(token, "GET /v1/notebooks", context="user=ann")["notebooks"]
    assert (listed["label"], listed["entries"]) == ("Trip", 1)
    served(tokens.agent, f"DELETE /v1/notebooks/{made['id']}")
    assert space.store.entries() == []


def test_an_operator_looks_after_the_instance_under_their_name(served, tokens, space):
    admin = tokens.manage
    facts = [
        served(tokens.service, "POST /v1/remember", ANN | {"text": f"Fact {n}."}) for n in range(3)
    ]
    first = served(tokens.view, "GET /v1/entries", context="user=ann", limit=2, since="1h")
    rest = served(tokens.view, "GET /v1/entries", limit=2, offset=first["next_offset"])
    assert [e["text"] for e in first["entries"] + rest["entries"]] == [
        "Fact 2.",
        "Fact 1.",
        "Fact 0.",
    ]
    assert rest["next_offset"] is None

    entry, change = f"/v1/entries/{facts[0]['entry']['id']}", {"expected_run": facts[0]["run"]}
    assert served(admin, f"PATCH {entry}", change | {"pin": True})["entry"]["actor"] == "olga"
    assert (
        served(admin, f"PATCH {entry}", change | {"text": "Late."}, 409)["error"]["code"]
        == "conflict"
    )
    served(admin, f"DELETE {entry}")
    [action, _] = served(admin, "GET /v1/runs", people=True, limit=2)["runs"]
    assert (
        action["actor"] == "olga"
        and served(admin, f"POST /v1/runs/{action['id']}/undo")["restored"]
    )

    for text in ("Good.", "Bad."):
        served(tokens.service, "POST /v1/remember", BOB | {"text": text, "review": True})
    good, bad = served(tokens.view, "GET /v1/proposals")["proposals"]
    assert served(admin, f"POST /v1/proposals/{good['id']}/approve")["entry"]["actor"] == "olga"
    assert (
        served(admin, f"POST /v1/proposals/{bad['id']}/reject", {"reason": "No."})["outcome"]
        == "rejected"
    )
    assert served(tokens.view, f"GET /v1/runs/{good['run']}")["events"][1]["type"] == "memory.held"

    with space.for_instance("other").run("a", {"tenant": "t1", "user": "ann"}) as run:
        run.remember("Elsewhere.")
    whole, own = (served.send(admin, "POST /v1/export", body).text for body in (None, BOB))
    assert json_lines(whole)[-1]["counts"]["entries"] == 4 and "Elsewhere." not in whole
    assert "Good." in own and "Fact" not in own
    assert served(admin, "POST /v1/erase", ANN | {"dry_run": True})["counts"]["entries"] == 3
    served(admin, "POST /v1/erase", ANN)
    assert texts(space.store.entries()) == ["Good."]
    assert served(admin, "POST /v1/erase", {}, 422)["error"]["code"] == "refused"


def test_each_error_has_its_code_and_tells_nothing_private(served, tokens, root):
    headers = {"Authorization": f"Bearer {tokens.agent.token}", "Content-Type": "application/json"}

    def post(content, path="/v1/remember", **more):
        reply = served.http.post(path, content=content, headers=headers | more)
        assert reply.json()["error"].keys() == {"code", "message", "help"}
        assert not any(
            word in reply.text for word in (str(root), GITHUB_TOKEN, "Traceback", "payroll")
        )
        return reply.status_code, reply.json()["error"]["code"]

    for body in (
        "{",
        "[" * 100_000,
        b"\xff",
        "[]",
        json.dumps({"text": [GITHUB_TOKEN]}),
        '{"text": "x", "txet": 1}',
    ):
        assert post(body) == (400, "invalid_request")
    for fields in ({"text": GITHUB_TOKEN}, {"text": "\0"}, {"text": "x", "stated": "soon"}):
        assert post(json.dumps(fields)) == (422, "refused")
    assert post('{"text": "\\ud800"}')[0] in (400, 422)
    assert post('{"text": "x", "metadata": {"n": NaN}}') == (422, "refused")
    assert post("{", Authorization="Bearer wrong") == (401, "unauthorized")
    assert post("{}", Host="other.test") == (421, "wrong_host")
    assert post("{}", Origin="https://other.test") == (403, "wrong_origin")
    assert post("{}", "/v2") == (404, "not_found")
    assert post("{}", "/healthz") == (405, "wrong_method")
    assert post(b" " * (4 * 2**20 + 1)) == post(iter([b" " * 2**20] * 5)) == (413, "too_large")
    write_files(root, {"memory/notes.memory.md": "---\npayroll: [\n---\n"})
    assert post('{"text": "x"}') == (500, "server_error")
    (root / "agents/a.agent.md").rename(root / "agents/payroll.agent.md")
    assert post('{"text": "x"}') == post("{}", "/v1/notebooks") == (500, "server_error")
    assert "payroll" in served.log()


@pytest.mark.slow
def test_metrics_have_the_figures_and_no_users_words(space, tokens, root, store):
    with serving(root, store, "--workers", "2") as served:
        for number in range(20):
            with httpx.Client(trust_env=False) as fresh:  # Either worker may take it.
                headers = {"Authorization": f"Bearer {tokens.service.token}"}
                body = of("zelda") | {"text": f"Quokka {number}."}
                fresh.post(f"{served.url}/v1/remember", json=body, headers=headers)
        served.send(tokens.service, "POST /v1/remember", of("zelda") | {"text": ""})
        served.send(tokens.service, "POST /v1/recall", of("zelda") | {"query": "wombat"})
        for path in ("/v1/sessions/zelda/messages", "/zelda"):
            served.send(tokens.service, f"GET {path}")
        text = served.send(tokens.view, "GET /metrics").text
        assert (
            served(tokens.view, "GET /v1/stats")["memories"]
            == space.store.stats().as_dict()["memories"]
        )
    assert not any(word in text.lower() for word in ("zelda", "quokka", "wombat", "t1"))
    samples = [one for family in text_string_to_metric_families(text) for one in family.samples]
    found = {(one.name, *sorted(one.labels.values())): one.value for one in samples}
    assert found["spacekit_request_seconds_count", "/v1/remember", "200", "POST"] == 20
    names = ("entries", "overlays", "refusals_last_hour", "empty_searches_last_hour")
    assert [found[f"spacekit_{name}", "notes"] for name in names] == [20, 1, 1, 1]
    assert found[("spacekit_store_bytes",)] > 0 == found[("spacekit_overdue_records",)]


@pytest.mark.server
def test_a_store_that_is_down_is_told_and_outlived(root, postgres):
    store = postgres.new_store()
    with Space.open(write_files(root, FILES), store) as space:
        token = space.tokens.create("a", {"tenant": "t1", "user": "ann"})
    with serving(root, store) as served:
        assert served(None, "GET /healthz") == {"ok": True}
        postgres.stop()
        try:
            assert served(None, "GET /healthz", status=503) == {"ok": False}
            error = served(token, "POST /v1/prompt", status=503)["error"]
        finally:
            postgres.start()
        assert error["code"] == "store_unavailable" and "postgres" not in str(error)
        served(token, "POST /v1/prompt")


@pytest.mark.server
def test_a_bundle_is_checked_and_then_served_with_mcp(root, tmp_path):
    store, bundle = tmp_path / "store.db", tmp_path / "space.zip"
    with Space.open(write_files(root, FILES), store) as space:
        token, _ = space.tokens.create("a", {"tenant": "t1", "user": "ann"}), space.pack(bundle)
    write_files(root, {"agents/b.agent.md": "---\nmemory: {read: gone}\n---\n"})
    refused = cli("serve", "--port", 0, cwd=root, code=1)
    assert "missing-memory" in refused.stderr and not refused.stdout

    async def story(url):
        async with connected(f"{url}/mcp", token) as client:
            await said(client, "remember", text="Over MCP.")

    with serving(root, store, "--space", bundle) as served:
        asyncio.run(story(served.url))
        assert shown(served(token, "POST /v1/prompt")["prompt"]) == ["Over MCP."]


def test_the_application_works_mounted_with_no_lifespan(space, tokens):
    app = Starlette(routes=[Mount("/memory", application(space, allowed_hosts=["app.test"]))])
    headers = {"Authorization": f"Bearer {tokens.agent.token}"}
    headers["Accept"] = "application/json, text/event-stream"

    async def story():
        transport = httpx.ASGITransport(app)
        async with httpx.AsyncClient(
            transport=transport, base_url="http://app.test/memory"
        ) as http:
            calls = (
                ("/v1/remember", {"text": "Hi."}),
                ("/mcp", HELLO),
                ("/v1/remember", {"text": ""}),
            )
            return [
                (await http.post(at, json=body, headers=headers)).status_code for at, body in calls
            ]

    assert asyncio.run(story()) == [200, 200, 422]


def test_what_a_route_would_not_read_is_refused(served, tokens, space):
    kept = served(tokens.agent, "POST /v1/remember", {"text": "Kept."})
    ann, entry = {"context": {"user": "ann"}}, f"/v1/entries/{kept['entry']['id']}"
    for route, body, query in [
        ("POST /v1/erase", ann, {"dry_run": "true"}),
        ("POST /v1/erase", {"context": {}, "memory": "notes"}, {}),
        (f"POST /v1/runs/{kept['run']}/undo", None, {"dry_run": "true"}),
        ("POST /v1/export", None, {"context": "tenant=t2"}),
        ("GET /v1/stats", None, {"context": "tenant=t2"}),
        ("GET /v1/entries", ann, {}),
        (f"DELETE {entry}", {"dry_run": True}, {}),
    ]:
        refused = served(tokens.manage, route, body, status=400, **query)
        assert refused["error"]["code"] == "invalid_request"
    assert [one.text for one in space.store.entries()] == ["Kept."]
    assert served.send(tokens.manage, f"PUT {entry}").headers["allow"] == "GET, PATCH, DELETE"
    assert served.send(None, "HEAD /healthz").status_code == 200


def test_a_merge_can_be_sent_again(served, tokens, space):
    ids = [served(tokens.agent, "POST /v1/remember", {"text": t})["entry"]["id"] for t in "AB"]
    merge = {"text": "A and B.", "replaces": ids}
    outcomes = [served(tokens.agent, "POST /v1/remember", merge)["outcome"] for _ in range(3)]
    assert outcomes == ["replaced", "duplicate", "duplicate"]
    served(tokens.agent, "POST /v1/remember", merge | {"text": "Another."}, status=422)
    assert [one.text for one in space.store.entries()] == ["A and B."]


def test_a_token_under_review_deletes_no_notebook(served, tokens, space):
    reviewed = space.tokens.create("a", tokens.agent.context, review=True)
    route = f"DELETE /v1/notebooks/{served(tokens.agent, 'POST /v1/notebooks')['id']}"
    served(reviewed, route, status=403)
    assert len(space.notebooks.list()) == 1
