"""No token does another kind's work, and none reaches what is another's."""

import re
from datetime import timedelta
from types import SimpleNamespace

import pytest

from spacekit import RefusedError
from tests.integrations.mcp.test_mcp import HELLO
from tests.server.support import of
from tests.support import cli, cli_json, everything, texts, write_files

AGENTS, VIEWERS, MANAGERS = {"agent", "service", "own"}, {"view", "manage"}, {"manage"}
OWN = {"own"}
ROUTES = {
    "POST /v1/prompt": (AGENTS, {}),
    "POST /v1/remember": (AGENTS, {"text": "New."}),
    "POST /v1/recall": (AGENTS, {}),
    "POST /v1/forget": (AGENTS, {"id": "{entry}"}),
    "POST /v1/learn": (AGENTS, {"messages": [{"role": "user", "content": "Hi."}]}),
    "POST /v1/tools": (AGENTS, {}),
    "POST /v1/call": (AGENTS, {"name": "recall"}),
    "GET /v1/sessions": (AGENTS, None),
    "GET /v1/sessions/{session}/messages": (AGENTS, None),
    "POST /v1/sessions/{session}/messages": (AGENTS, {"messages": ["Hi"]}),
    "GET /v1/notebooks": (AGENTS, None),
    "POST /v1/notebooks": (AGENTS, {}),
    "DELETE /v1/notebooks/{notebook}": (AGENTS, None),
    "GET /v1/entries": (VIEWERS | OWN, None),
    "GET /v1/entries/{entry}": (VIEWERS | OWN, None),
    "GET /v1/runs": (VIEWERS, None),
    "GET /v1/runs/{run}": (VIEWERS, None),
    "GET /v1/proposals": (VIEWERS, None),
    "GET /v1/stats": (VIEWERS, None),
    "GET /metrics": (VIEWERS, None),
    "PATCH /v1/entries/{entry}": (MANAGERS | OWN, {"text": "Edited {entry}."}),
    "DELETE /v1/entries/{entry}": (MANAGERS, None),
    "POST /v1/proposals/{proposal}/approve": (MANAGERS, {}),
    "POST /v1/proposals/{proposal}/reject": (MANAGERS, {}),
    "POST /v1/runs/{run}/undo": (MANAGERS, {}),
    "POST /v1/export": (MANAGERS | OWN, {}),
    "POST /v1/erase": (MANAGERS | OWN, {"entry": "{entry}"}),
}
"""Each route with the kinds of token that open it, and a body."""


def things(space, tenant, user, word, session):
    """The ids of one caller's entry, proposal, run, session and notebook."""
    context = {"tenant": tenant, "user": user}
    with space.run("a", context, session=session) as run:
        entry = run.remember(f"{word} of {session}.").entry
        run.session.append(word)
    with space.run("a", context, review=True) as held:
        proposal = held.remember(f"{word} proposed in {session}.").entry
    notebook = space.notebooks.create("a", context, label=word)
    ids = {"entry": entry.id, "proposal": proposal.id, "notebook": notebook.id}
    return ids | {"run": run.id, "session": session}


def attempt(served, token, route, ids, **more):
    kinds, body = ROUTES[route]
    body = body and {k: v.format(**ids) if isinstance(v, str) else v for k, v in body.items()}
    is_caller = bool(kinds & AGENTS) and not getattr(token, "role", None)
    if is_caller and body is None:
        return served.send(token, route.format(**ids), context="user=ann", **more)
    own = of("ann") if is_caller else {}
    return served.send(token, route.format(**ids), None if body is None else body | own | more)


def test_the_table_has_every_route(served):
    paths = served(None, "GET /openapi.json")["paths"]
    routes = {f"{method.upper()} {path}" for path in paths for method in paths[path]}
    assert {re.sub("{.*}", "ID", route) for route in routes} == {
        re.sub("{.*}", "ID", route) for route in (*ROUTES, "GET /healthz")
    }


def test_every_route_with_every_kind_of_token(served, tokens, space):
    elsewhere, revoked = (
        space.for_instance("other").tokens,
        space.tokens.create_for_operator("manage"),
    )
    space.tokens.revoke(revoked.id)
    strangers = [
        None,
        SimpleNamespace(token="wrong"),
        revoked,
        space.tokens.create_for_operator("manage", expires=timedelta(microseconds=1)),
        elsewhere.create_for_operator("manage"),
        elsewhere.create("a", {"tenant": "t1"}, any_keys=["user"]),
    ]
    for number, (route, (kinds, _)) in enumerate(ROUTES.items()):
        ids = things(space, "t1", "ann", "Own", f"s{number}")
        before = everything(space)
        for token in strangers:
            assert attempt(served, token, route, ids).status_code == 401, route
        for kind in sorted({*AGENTS, *VIEWERS} - kinds):
            assert attempt(served, vars(tokens)[kind], route, ids).status_code == 403, (route, kind)
        assert everything(space) == before
        for kind in sorted(kinds):
            ids = things(space, "t1", "ann", "Own", f"s{number}-{kind}")
            assert attempt(served, vars(tokens)[kind], route, ids).status_code == 200, (route, kind)
    served.http.headers["Accept"] = "application/json, text/event-stream"
    opened = {
        kind: served.send(vars(tokens)[kind], "POST /mcp", HELLO).status_code
        for kind in AGENTS | VIEWERS
    }
    assert opened == {"agent": 200, "service": 401, "own": 401, "view": 401, "manage": 401}


@pytest.mark.parametrize(
    ("instance", "tenant", "user"),
    [("default", "t2", "ann"), ("default", "t1", "bob"), ("other", "t1", "ann")],
)
def test_every_route_with_anothers_ids(served, tokens, space, instance, tenant, user):
    theirs = space.for_instance(instance)
    ids, context = (
        things(theirs, tenant, user, "Quokka", "theirs"),
        {"tenant": tenant, "user": user},
    )

    def state():
        kept = theirs.store.entries(context=context), theirs.review.pending(context=context)
        return kept, theirs.notebooks.list(context=context), theirs.sessions.messages("theirs")

    before = state()
    for route, (kinds, body) in ROUTES.items():
        # An operator has the whole instance.
        for kind in sorted(AGENTS if instance == "default" else AGENTS | VIEWERS):
            reply = attempt(served, token := vars(tokens)[kind], route, ids)
            assert "Quokka" not in reply.text, route
            if "{" in route or route == "POST /v1/forget":
                assert reply.status_code in (403, 404, 422), route
            if (
                kind == "own"
                and kinds != AGENTS
                and "own" in kinds
                and "{entry}" in route + str(body)
            ):
                assert reply.status_code == 404, route
            for name in ("session", "notebook") if kinds == AGENTS and body is not None else ():
                reply = attempt(served, token, route, ids, **{name: ids[name]})
                assert "Quokka" not in reply.text
                assert reply.status_code in (400, 403, 404) or route == "POST /v1/notebooks", route
    merge = of("ann") | {"text": "Mine.", "replaces": ids["entry"]}
    served(tokens.service, "POST /v1/remember", merge, 422)
    served(tokens.own, "POST /v1/erase", of("ann"))
    assert state() == before


@pytest.mark.parametrize(
    ("context", "status"),
    [
        ({"user": "ann", "tenant": "t1"}, 200),
        ({"user": "ann", "tenant": "t2"}, 403),
        ({"user": "ann", "desk": "2"}, 403),
        ({"user": "ann", "session": "s"}, 403),
        ({"user": ""}, 422),
        ({}, 422),
    ],
)
def test_a_service_supplies_its_open_keys_and_no_others(tokens, context, status):
    if status == 200:
        assert tokens.service.caller_with(context).context == {"tenant": "t1", "user": "ann"}
        return
    with pytest.raises(RefusedError) as refusal:
        tokens.service.caller_with(context)
    assert (type(refusal.value).__name__ == "ForbiddenError") == (status == 403)


def test_a_fixed_session_or_review_cannot_be_shed(space):
    token = space.tokens.create("a", {"tenant": "t1"}, any_keys="user", session="s", review=True)
    assert token.caller_with({"user": 1}, review=False)[2:] == ("s", None, True)
    with pytest.raises(RefusedError, match="fixes 'session'"):
        token.caller_with({"user": 1}, "other")


def test_verify_accepts_a_new_kind_only_when_asked(space, tokens):
    assert space.tokens.verify(tokens.agent.token).kind == "agent"
    for token in (tokens.service, tokens.view, tokens.manage):
        with pytest.raises(RefusedError, match="kind"):
            space.tokens.verify(token.token)
        assert space.tokens.verify(token.token, kinds=[token.kind]).id == token.id


def test_erasing_a_user_keeps_the_services_token_and_a_tenant_takes_it(space, tokens):
    space.store.erase(context={"user": "ann"})
    assert {token.kind for token in space.tokens.list()} == {"service", "view", "manage"}
    space.store.erase(context={"tenant": "t1"})
    assert [token.id for token in space.tokens.list("a")] == [tokens.other.id]
    assert texts(space.store.entries()) == []


@pytest.mark.slow
def test_the_commands(space, root, store):
    def create(*words, **options):
        return cli("token", "create", *words, "--store", store, cwd=root, **options)

    assert "both fixed" in create("a", "--context", "user=1", "--any", "user", code=1).stderr
    assert "given for tenant" in create("a", "--any", "user", code=1).stderr
    assert "no value" in create("a", "--any", "tenant", "--any", "user=1", code=1).stderr
    create("a", "--role", "view", code=2)
    create(code=2)
    assert "not kept apart" not in create("a", "--context", "tenant=t1", "--any", "user").stderr
    write_files(root, {"memory/notes.memory.md": "---\nscope: user\n---\n"})
    assert (
        "not kept apart by tenant" in create("a", "--context", "tenant=t1", "--any", "user").stderr
    )
    create("--role", "manage", "--actor", "kim")
    newest, service, _ = cli_json("token", "list", "--store", store, cwd=root)["tokens"]
    assert (newest["kind"], newest["actor"], service["any_keys"]) == ("manage", "kim", ["user"])
    listed = cli("token", "list", "--store", store, cwd=root).stdout
    assert "kim (manage)" in listed and "tenant=t1 user=*" in listed


def test_an_erasure_names_no_other_instance(space, tokens, served):
    ann = {"tenant": "t1", "user": "ann"}
    with space.for_instance("elsewhere").run("a", ann) as run:
        run.remember("Fact.")
    for dry_run in (True, False):
        reply = served(tokens.manage, "POST /v1/erase", {"context": ann, "dry_run": dry_run})
        assert reply["warnings"] == []
    assert "elsewhere" in space.store.erase(context=ann).warnings[0]
