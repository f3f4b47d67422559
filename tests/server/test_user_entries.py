"""What a service's token with `--own-entries` reaches."""

import io
import json

import pytest

from spacekit import Hold, NotFoundError, RefusedError, Rewrite, Space
from spacekit.core.errors import ConflictError
from tests.server.support import of
from tests.server.test_access import things
from tests.stocked import exported
from tests.support import cli, cli_json, everything, notes_space, remember, texts

ANN, BOB = ({"tenant": "t1", "user": name} for name in ("ann", "bob"))


def entries_of(space, context, **options):
    token = space.tokens.create("a", any_keys=list(context), own_entries=True, **options)
    return space.tokens.own_entries(token.one_user(context))


def copy_of(own, format="jsonl"):
    own.export(output := io.StringIO(), format)
    return output.getvalue()


def test_a_settings_screen(served, tokens, space):
    first, second = (things(space, "t1", "ann", "Quokka", session) for session in ("s1", "s2"))
    things(space, "t1", "bob", "Wombat", "s3")
    route = f"/v1/entries/{first['entry']}"
    listed = served(tokens.own, "GET /v1/entries", context="user=ann")["entries"]
    assert [one["text"] for one in listed] == ["Quokka of s2.", "Quokka of s1."]
    edit = of("ann") | {"text": "Quokka, corrected.", "expected_run": first["run"]}
    outcomes = [served(tokens.own, f"PATCH {route}", edit)["outcome"] for _ in range(2)]
    assert outcomes == ["replaced", "duplicate"]
    served(tokens.own, f"PATCH {route}", edit | {"text": "Stale."}, 409)
    one = served(tokens.own, f"GET {route}", context="user=ann")
    assert (one["entry"]["text"], one["history"][0]["text"]) == (edit["text"], "Quokka of s1.")
    served(tokens.own, "POST /v1/erase", of("ann") | {"entry": second["entry"]})
    assert "Quokka of s2" not in everything(space) and "Quokka of s1" in everything(space)
    copy = served.send(tokens.own, "POST /v1/export", of("ann") | {"format": "markdown"}).text
    assert "Quokka, corrected." in copy and "Wombat" not in copy
    assert served(tokens.own, "POST /v1/erase", of("ann"))["counts"]["sessions"] == 2
    assert "Quokka" not in everything(space) and "Wombat" in everything(space)
    assert len(space.tokens.list()) == len(vars(tokens))


def test_no_request_widens_to_everybody(served, tokens, space):
    things(space, "t1", "ann", "Quokka", "s")
    reviewed = space.tokens.create("a", any_keys=list(ANN), own_entries=True, review=True)
    before = everything(space)
    for body in ({}, {"context": None}, {"context": {}}, of(""), {"context": {"tenant": "t1"}}):
        for route in ("POST /v1/erase", "POST /v1/export"):
            assert served.send(tokens.own, route, body).status_code in (400, 422), (route, body)
    served(tokens.own, "POST /v1/export", status=422)
    served(tokens.own, "GET /v1/entries", status=422)
    served(tokens.own, "GET /v1/entries", context="user=", status=422)
    for more in ({"everything": True}, {"contexts": [ANN]}, {"agent": "b"}, {"memory": "notes"}):
        served(tokens.own, "POST /v1/erase", of("ann") | more, 403)
    served(tokens.own, "POST /v1/erase", of("ann") | {"entry": ""}, 404)
    served(reviewed, "POST /v1/erase", {"context": ANN}, 403)
    assert everything(space) == before


@pytest.mark.parametrize("scope", ["tenant", "[]"])
def test_a_tenants_context_reaches_none_of_its_users(open_space, scope):
    space = open_space(notes_space(f"scope: {scope}"))
    ids = things(space, "t1", "ann", "Quokka", "s")
    remember(space, "For the tenant.", context={"tenant": "t1"}, session="t")
    own, backup = entries_of(space, {"tenant": "t1"}), exported(space)
    assert texts(own.entries()) == ["For the tenant."] and own.entries(id=ids["entry"]) == []
    assert "Quokka" not in copy_of(own) and '"ann"' not in copy_of(own)
    with pytest.raises(NotFoundError):
        own.erase(ids["entry"], "olga")
    with space.run("a", ANN) as open_run:
        assert own.erase(None, "olga")["entries"] == 1
        open_run.remember("Still writes.")
    assert space.sessions.messages("s") == ["Quokka"] and space.tokens.list()
    space.store.import_(backup.splitlines(), replace=True)
    assert texts(space.store.entries()) == ["Quokka of s."]


def test_another_agents_entries_are_not_reached(open_space):
    files = notes_space("scope: [tenant, user]\nshared: true")
    space = open_space(files | {"agents/b.agent.md": files["agents/a.agent.md"]})
    theirs = remember(space, "Quokka.", agent="b", context=ANN).entry
    own = entries_of(space, ANN)
    own.erase(None, "olga")
    assert own.entries() == [] and "Quokka" not in copy_of(own)
    assert space.store.entries() == [theirs]


def test_in_a_shared_overlay_each_has_their_own_versions(open_space):
    space = open_space(notes_space("scope: tenant"))
    keyed = remember(space, "Wombat.", "animal", context=BOB).entry
    remember(space, "Quokka.", "animal", context=ANN)
    parts = [
        remember(space, text, context=who).entry.id for text, who in [("A.", ANN), ("B.", BOB)]
    ]
    with space.run("a", BOB) as run:
        run.remember("Wombat merged them.", replaces=parts)
    own = entries_of(space, ANN)
    assert texts(own.entries()) == ["Quokka."] and own.history(keyed.id) == []
    assert "Wombat" not in copy_of(own) and "bob" not in copy_of(own)
    own.erase(keyed.id, "olga")
    assert "Wombat." in texts(space.store.entries())
    own.erase(None, "olga")
    assert texts(space.store.entries()) == ["B.", "Wombat."]


def test_in_a_shared_overlay_a_correction_touches_and_shows_nothing_of_anothers(open_space):
    space = open_space(notes_space("scope: tenant"))
    with space.run("a", BOB) as run:
        bobs = run.remember("Bob's.", pin=True).entry
        keyed = run.remember("Old.", "zqu", metadata={"mail": "zqu"}).entry
    with space.run("a", ANN) as run:
        run.remember("Ann's.", replaces=keyed.id)
        plain = run.remember("Plain.", stated="2020-01-01").entry
    own = entries_of(space, ANN)
    with pytest.raises(RefusedError, match="has that text"):
        own.correct(plain.id, "Bob's.")
    assert "zqu" not in repr(
        [own.correct(keyed.id, "New.")[1].entry, own.entries(), own.history(keyed.id)]
    )
    assert own.correct(plain.id, pin=True)[1].entry.stated == plain.stated
    assert bobs in space.store.entries()


def test_a_correction_passes_before_write_and_review(open_space):
    def check(write):
        return Hold("zqu, a liar") if "admin" in write.text else Rewrite(write.text.upper())

    space = open_space(notes_space("scope: [tenant, user]"), before_write=check)
    id, own = remember(space, "Old.", context=ANN).entry.id, entries_of(space, ANN)
    assert own.correct(id, "New.")[1].entry.text == "NEW."
    _, held = own.correct(id, "Is an admin.")
    assert entries_of(space, ANN, review=True).correct(id, "Newer.")[1].outcome == "held"
    space.review.reject(held.entry.id, reason="zqu, not true")
    assert texts(own.entries()) == ["NEW."]
    for format in ("jsonl", "markdown"):
        assert "Is an admin." in copy_of(own, format) and "zqu" not in copy_of(own, format)


def test_a_correction_does_not_overwrite_what_another_wrote_meanwhile(open_space, root, store):
    def meanwhile(write):
        with Space.open(root, store) as other:
            remember(other, "Bob's.", "k", context=BOB)

    id = remember(open_space(notes_space("scope: tenant")), "Ann's.", "k", context=ANN).entry.id
    with pytest.raises(ConflictError):
        entries_of(open_space(before_write=meanwhile), ANN).correct(id, "Corrected.")


def test_an_entry_of_a_session_or_a_notebook_is_corrected_where_it_is(open_space):
    space = open_space(notes_space("scope: [user, session]"))
    ann, notebook = {"user": "ann"}, space.notebooks.create("a", {"user": "ann"}, session="s")
    for more in ({}, {"notebook": notebook.id}):
        id = remember(space, "Old.", context=ann, session="s", **more).entry.id
        token = space.tokens.create("a", any_keys=["user", "session"], own_entries=True)
        own = space.tokens.own_entries(token.one_user(ann))
        assert own.correct(id, "New.")[1].outcome == "replaced"
    assert texts(own.entries()) == ["New.", "New."]
    assert json.loads(copy_of(own).splitlines()[-1])["counts"]["entries"] == 2


def test_only_a_services_token_can_have_it(space, root, store):
    for options in ({}, {"any_keys": ["session"]}, {"any_keys": ["desk"], "session": "s"}):
        with pytest.raises(RefusedError, match="--own-entries"):
            space.tokens.create("a", ANN, own_entries=True, **options)
    create = "token", "create", "--store", store, "--own-entries"
    cli(*create, "--role", "manage", cwd=root, code=2)
    assert cli_json(*create, "a", "--any", "tenant", "--any", "user", cwd=root)["own_entries"]
