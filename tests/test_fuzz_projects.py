"""The fuzzers of what a project, a client, another library or a browser hands over."""

import io
import json
import re
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given
from hypothesis import strategies as st
from starlette.testclient import TestClient

from spacekit import Space, SpacekitError
from spacekit.definitions.clients import CLIENTS
from spacekit.integrations.hooks import HookEvent, memory_for
from spacekit.ui.access import links_for
from spacekit.ui.app import ACTIONS, PAGES, application
from spacekit.ui.visit import Visit
from tests.fuzzing import altered, mutated, texts, tries
from tests.support import REPOSITORY, json_lines, notes_space, remember, snapshot, write_files

pytestmark = pytest.mark.slow

FIXTURES = REPOSITORY / "tests/fixtures"
INSTALLED = json.loads((FIXTURES / "clients-v1.json").read_text())["installed"]
CASES = [
    {
        "name": "finds the city",
        "context": {"user": 7},
        "inputs": {"question": "Where?"},
        "given": ["Has a cat.", {"text": "Lives in Porto.", "key": "city", "stated": "2020-01-02"}],
        "prompt": {"has": ["Porto"], "lacks": ["Braga"], "max_characters": 8000},
        "recall": {"query": "lives", "limit": 3, "finds": ["Porto"], "misses": ["cat"]},
    }
]
SPACE_FILE = """name = "billing"
[vendor.company]
from = "../policies"
digest = "0123"
[clients]
agent = "a"
use = ["claude", "codex"]
"""
RULE = "---\ndescription: Go: style\nglobs: *.go, {a,b}/**\nalwaysApply: false\n---\nWrap errors.\n"
EVENT = {"hook_event_name": "UserPromptSubmit", "session_id": "s", "prompt": "Where is the cat?"}
RECORDS = {
    "mem0": json_lines((FIXTURES / "moving_in/mem0-2.2.1.jsonl").read_text())[0],
    "langgraph": {
        "namespace": ["memories", "7"],
        "key": "city",
        "value": {"text": "Lives in Porto.", "kind": "home"},
        "created_at": "2020-01-02T03:04:05+00:00",
        "updated_at": "2020-01-02T03:04:05+00:00",
    },
    "spacekit": {"text": "A fact.", "key": "k", "context": {"user": 7}, "metadata": {"a": 1}},
}
MAPS = {"mem0": {"user_id": "user"}, "langgraph": {1: "user"}, "spacekit": None}
FIELDS = [
    "page",
    "overlays",
    "since",
    "until",
    "context",
    "notebook",
    "agent",
    "q",
    "text",
    "entry",
    "memory",
    "status",
    "run",
    "actor",
    "kind",
    "words",
    "where",
    "days",
    "least",
    "figure",
    "c.user",
    "c.session",
    "i.question",
    "id",
    "verdict",
    "metadata",
    "key",
    "label",
    "load",
    "budget",
    "paths",
    "was.text",
    "picked.x",
    "reason",
    "instructions",
    "seed",
    "scope",
    "find",
    "view",
    "instance",
]


def damaged(value):
    """A JSON value as bytes, with a part replaced or with bytes changed."""
    return altered(value).map(lambda one: json.dumps(one).encode()) | mutated(json.dumps(value))


@contextmanager
def scratch_space(files):
    with (
        TemporaryDirectory() as folder,
        Space.open(write_files(Path(folder), files), ":memory:") as space,
    ):
        yield Path(folder), space


@tries(60)
@given(damaged(CASES))
def test_cases(data):
    with scratch_space(notes_space("scope: user") | {"agents/a.tests.yaml": data}) as (_, space):
        space.validate()
        json.dumps(space.test().as_dict())


@tries(60)
@given(mutated(SPACE_FILE))
def test_the_space_file(data):
    with (
        suppress(SpacekitError),
        scratch_space(notes_space() | {"spacekit.toml": data}) as (_, space),
    ):
        assert all(finding.help for finding in space.validate())
        remember(space, "A fact.")


@tries(60)
@given(mutated(RULE))
def test_a_rule_file_that_is_added(data):
    with scratch_space(notes_space() | {"go.mdc": data}) as (root, space):
        before = snapshot(root)
        try:
            space.edit.add([root / "go.mdc"], attach="a")
        except SpacekitError:
            assert snapshot(root) == before
        else:
            assert space.preview("a", paths=["cmd/main.go"]).startswith("Help.")


@tries(60)
@given(st.data())
def test_a_clients_files(data):
    path = data.draw(st.sampled_from(sorted(INSTALLED)))
    valid = INSTALLED[path]
    content = data.draw(damaged(json.loads(valid)) if path.endswith(".json") else mutated(valid))
    with suppress(SpacekitError), scratch_space(INSTALLED | {path: content}) as (root, space):
        for change in (space.clients.install, space.clients.uninstall):
            before = snapshot(root)
            try:
                change(list(CLIENTS))
            except SpacekitError:
                assert snapshot(root) == before


@pytest.fixture(scope="module")
def space(tmp_path_factory):
    files = notes_space("scope: user\nspacekit: {refuse: [card, iban, us-ssn, email, phone]}")
    with Space.open(write_files(tmp_path_factory.mktemp("fuzz"), files), ":memory:") as space:
        remember(space, "Has a cat.", context={"user": 7})
        yield space


@tries(100)
@given(data=damaged(EVENT), client=st.sampled_from(list(CLIENTS.values())))
def test_a_hooks_event(space, data, client):
    with suppress(SpacekitError):
        event = HookEvent.read(client, data)
        assert json.dumps(event.reply(memory_for(space, "a", {"user": 7}, event)))


@pytest.mark.parametrize("format", RECORDS)
@tries(60)
@given(data=st.data())
def test_another_librarys_records(space, format, data):
    file = io.StringIO(data.draw(damaged(RECORDS[format])).decode(errors="replace"))
    with suppress(SpacekitError):
        moved = space.store.remember_from("a", file, format=format, map=MAPS[format])
        assert json.dumps(moved.as_dict())


@tries(100)
@given(text=mutated("From 3 May 2031 to last week, call +44 20 7946 0958 or DE89 3704 0044"))
def test_dates_and_personal_data(space, text):
    with space.run("a", {"user": 8}) as run:
        for tool, name in ("recall", "query"), ("remember", "text"):
            assert run.call(tool, {name: text.decode(errors="replace")}).encode()


@tries(150)
@given(
    path=st.sampled_from([*PAGES, *ACTIONS]),
    part=st.sampled_from(["", *Visit.PARTS]),
    fields=st.dictionaries(st.sampled_from(FIELDS), texts, max_size=3),
)
def test_the_pages_fields(path, part, fields):
    with scratch_space(notes_space("scope: user")) as (_, space):
        entry = remember(space, "Has a cat.", context={"user": 7}).entry
        names = {"agents": "a", "instructions": "a", "runs": entry.run, "entries": entry.id}
        path = re.sub(r"(\w+)/\{.*\}", lambda at: f"{at[1]}/{names.get(at[1], 'notes')}", path)
        valid = {"agent": "a", "memory": "notes", "c.user": "7", "text": "New.", "part": part}
        given = {name: text.encode(errors="replace").decode() for name, text in fields.items()}
        link, *_ = links = links_for("kim", [], False)
        base = "http://127.0.0.1"
        client = TestClient(application(space, links), base, headers={"origin": base})
        client.get(link.url(base), follow_redirects=False)
        if path in ACTIONS:
            reply = client.post(path, data=valid | {"id": entry.id} | given)
        else:
            reply = client.get(path, params=valid | given)
        assert reply.status_code in (200, 400, 404)
