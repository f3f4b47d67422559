import json
from datetime import timedelta

import pytest

from spacekit import SpacekitError
from tests.support import cli, cli_json, notes_space, transaction

FILES = notes_space("scope: user")


def test_a_token_is_bound_and_only_its_hash_is_stored(open_space):
    space = open_space(FILES)
    made = space.tokens.create("a", {"user": 88}, session="s1", label="Desk")
    found = space.tokens.verify(made.token)
    assert found.caller == ("a", {"user": "88"}, "s1", None, False)
    assert space.tokens.list() == [found] and found.token is None
    assert space.tokens.list("a", {"user": "8"}) == []
    with transaction(space) as tx:
        stored = [tx.run(f"SELECT * FROM {table}") for table in ("tokens", "runs", "events")]
    assert made.token not in f"{stored} {made}"


def test_wrong_foreign_expired_and_revoked_tokens_are_refused(open_space, clock):
    space, other = open_space(FILES), open_space(instance="other")
    made = space.tokens.create("a", {"user": "1"}, expires=timedelta(hours=1))
    for wrong in ("", made.id, made.token[:-1], "\ud800\0"):
        with pytest.raises(SpacekitError, match="unknown"):
            space.tokens.verify(wrong)
    with pytest.raises(SpacekitError, match="for the agent 'a'"):
        space.tokens.verify(made.token, "b")
    with pytest.raises(SpacekitError, match="for the instance 'default'"):
        other.tokens.verify(made.token)
    with pytest.raises(SpacekitError, match="no token with that id"):
        other.tokens.revoke(made.id)
    assert other.tokens.list() == []
    clock.advance(seconds=3599)
    assert not space.tokens.verify(made.token).expired
    clock.advance(seconds=1)
    with pytest.raises(SpacekitError, match="expired"):
        space.tokens.verify(made.token)
    assert space.tokens.revoke(made.id).expired
    assert space.tokens.list() == []


def test_a_token_that_could_never_work_is_not_made(open_space):
    space = open_space(FILES)
    space.run("a", {"user": "1"}, session="s").close()
    for agent, context, options, reason in [
        ("nobody", {"user": "1"}, {}, "nobody"),
        ("a", {}, {}, "no value was given for user"),
        ("a", {"user": "2"}, {"session": "s"}, "another context"),
        ("a", {"user": "1"}, {"expires": timedelta(0)}, "above zero"),
        ("a", {"user": "1"}, {"expires": timedelta.max}, "at most"),
    ]:
        with pytest.raises(SpacekitError, match=reason):
            space.tokens.create(agent, context, **options)
    assert space.tokens.list() == []


def test_events_name_the_actor_and_hold_no_context(open_space, clock):
    space = open_space(FILES)
    made = space.tokens.create("a", {"user": "ursula"}, label="For ursula", actor="ops")
    events = list(space.traces.events())
    clock.advance(seconds=1)
    space.tokens.revoke(made.id, actor="ops")
    events += space.traces.events()
    assert [(e["type"], e["token"], e["actor"]) for e in events] == [
        ("token.created", made.id, "ops"),
        ("token.revoked", made.id, "ops"),
    ]
    assert "ursula" not in json.dumps(events)


def test_erasing_a_context_revokes_its_tokens_alone(open_space):
    space = open_space(FILES)
    gone, kept = (space.tokens.create("a", {"user": user}) for user in ("8", "88"))
    space.store.erase(context={"user": "8"})
    assert [token.id for token in space.tokens.list()] == [kept.id]
    with pytest.raises(SpacekitError, match="revoked"):
        space.tokens.verify(gone.token)


@pytest.mark.slow
def test_the_commands(sample):
    create = ("token", "create", "support", "--context", "contract_id=88")
    made = cli_json(*create, "--expires", "2h", "--label", "Desk", cwd=sample)
    assert made.keys() >= {"id", "token", "agent", "instance", "context", "expires"}
    [secret] = cli(*create, cwd=sample).stdout.split()
    listed = cli("token", "list", cwd=sample).stdout
    assert made["id"] in listed and "never" in listed and "spacekit_" not in listed
    assert secret not in cli("token", "revoke", secret, cwd=sample, code=1).stderr
    cli("token", "revoke", made["id"], cwd=sample)
    [left] = cli_json("token", "list", cwd=sample)["tokens"]
    assert left["expires"] is None and "token" not in left
