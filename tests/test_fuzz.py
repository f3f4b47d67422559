"""Whatever bytes come in, only a finding or a `SpacekitError` comes out."""

import io
import json
import os
import zipfile
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from spacekit import Space, SpacekitError
from spacekit.definitions import agent, examples, memory
from spacekit.definitions.catalog import parse_agent, parse_memory
from spacekit.definitions.findings import errors
from spacekit.runtime.tracing.timeline import describe
from spacekit.search.passages import passages
from tests.fuzzing import altered, files, mutated, texts, tries
from tests.stocked import ANN, FILES, exported, stock
from tests.support import Clock, json_lines, prompt_of, write_files

pytestmark = pytest.mark.slow

MEMORY = """---
description: "Notes: of all kinds"
scope: [user]
shared: yes
retention_days: 90
max_entries: 1,000
renamed_from: [old]
spacekit: {ignore: [never-read]}
mine: &mine {a: [1, 2]}
more: {<<: *mine}
---
# Refunds

- Within 30 days.
"""
EXAMPLES = """---
kind: examples
---
## Router

```yaml
type: episodic
feedback_id: 7
metadata: {product: router, sizes: [1, 2.5e3, true]}
```

Restart it.

## Bill

Send a refund.
"""
AGENT = """---
inputs: [question]
memory:
  read:
    - notes
    - name: solved
      load: relevant
      budget: 900
      limit: 2
      threshold: 0.1
      fields: {question: 1}
  write: notes
  tools: [remember, recall, forget, files]
---
Help.
"""
SPACE = {
    "memory/notes.memory.md": MEMORY,
    "memory/solved.memory.md": EXAMPLES,
    "agents/a.agent.md": AGENT,
}


def check(parsed):
    assert parsed.draft or errors(parsed.findings)
    for finding in parsed.findings:
        assert min(finding.line, finding.column) >= 1
        assert finding.help and b"\n" not in str(finding).encode()


def use(space):
    """What validates also runs."""
    if not errors(space.validate()) and (found := space.canvas().agents.get("a")):
        keys = {key for one in space.canvas().memories.values() for key in one.scope or ()}
        context, inputs = (
            dict.fromkeys(keys - {"session"}, "ann"),
            dict.fromkeys(found.inputs, "bill"),
        )
        if all(read.mode == "keyword" for read in found.reads):
            assert found.instructions.strip() in prompt_of(
                space, context=context, inputs=inputs, session="s"
            )


@tries(200)
@given(files(MEMORY, memory.KEYS))
@example(b"---\na: !%ed%a0%80 b\n---\n")
def test_frontmatter(data):
    check(parsed := parse_memory("notes", data))
    for passage in passages(parsed.draft) if parsed.draft else ():
        assert passage.text in parsed.draft.seed


@tries(200)
@given(
    files(AGENT, agent.KEYS)
    | files(AGENT, agent.MEMORY_KEYS, "---\nmemory: {}\n---\n")
    | files(AGENT, agent.READ_KEYS, "---\nmemory:\n read:\n - name: a\n   <<: {}\n---\n")
)
def test_agent_settings(data):
    check(parse_agent("a", data))


@tries(200)
@given(files(EXAMPLES, examples.KEYS, "---\nkind: examples\n---\n## A\n```yaml\n{}\n```\nText.\n"))
def test_examples(data):
    check(parsed := parse_memory("solved", data))
    if parsed.draft:
        json.dumps(parsed.draft.examples, allow_nan=False)
        assert len(passages(parsed.draft)) >= len(parsed.draft.examples)


@tries(60)
@given(st.data())
def test_a_whole_space(data):
    path = data.draw(st.sampled_from(list(SPACE)))
    content = data.draw(mutated(SPACE[path]))
    names = st.sampled_from(["old", "NOTES", "a/b", "a\\b", "a\nb", " ", "", "é", "x.memory.md"])
    other = data.draw(st.just(path) | names.map("memory/{}.memory.md".format))
    with TemporaryDirectory() as folder:
        write_files(Path(folder), SPACE | {other: content})
        with Space.open(folder, ":memory:") as space:
            use(space)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_files(tmp_path_factory.mktemp("fuzz"), SPACE)


@pytest.fixture(scope="module")
def bundle(folder):
    with Space.open(folder, ":memory:") as space:
        digest = space.pack(folder / "good.zip").digest
    return (folder / "good.zip").read_bytes(), digest


@st.composite
def rezipped(draw, valid):
    """A well-formed zip, so that damage to the manifest gets past the checksums."""
    output, method = io.BytesIO(), draw(st.sampled_from([zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED]))
    with zipfile.ZipFile(io.BytesIO(valid)) as old, zipfile.ZipFile(output, "w", method) as new:
        for entry in old.infolist():
            content = old.read(entry)
            if entry.filename == "manifest.json":
                content = json.dumps(draw(altered(json.loads(content))))
            new.writestr(entry, content, method)
    return output.getvalue()


@tries(200)
@given(data=st.data())
def test_bundles(folder, bundle, data):
    valid, digest = bundle
    index = valid.index(b"PK\1\2")
    fields = st.binary(min_size=1, max_size=4) | st.sampled_from([b"\xff" * 4, b"PK\6\7", b"\x08"])
    bad_index = mutated(valid[index:], fields).map(lambda tail: valid[:index] + tail)
    content = data.draw(bad_index | rezipped(valid) | mutated(valid) | st.binary())
    (folder / "bad.zip").write_bytes(content)
    with suppress(SpacekitError), Space.open(folder / "bad.zip", ":memory:") as space:
        assert space.pack(folder / "again.zip").digest == digest


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    root, clock = write_files(tmp_path_factory.mktemp("fuzz"), FILES), Clock()
    with Space.open(root, ":memory:", clock=clock) as space:
        stock(space, clock)
        return root, clock, exported(space)


@tries(120)
@given(data=st.data())
def test_imports(export, data):
    root, clock, valid = export
    lines, records = valid.splitlines(), json_lines(valid)
    # By kind first, since most records are events.
    kinds = [record.get("type", record["record"]) for record in records]
    kind = data.draw(st.sampled_from(sorted(set(kinds))))
    at = data.draw(st.sampled_from([at for at, one in enumerate(kinds) if one == kind]))
    damaged = mutated(lines[at]).map(lambda line: line.decode(errors="surrogateescape"))
    lines[at] = data.draw(altered(records[at]).map(json.dumps) | damaged)
    with Space.open(root, ":memory:", clock=clock) as space:
        try:
            space.store.import_(lines, actor="olga")
        except SpacekitError:
            assert not space.store.entries()
            return
        assert space.store.import_(exported(space).splitlines())["entries"] == 0
        for run in space.traces.runs():
            assert all(map(describe, space.traces.events(run.id)))
            with suppress(SpacekitError):
                space.traces.replay(run.id)
        with suppress(SpacekitError), space.run("a", ANN, session="Chat 1") as run:
            run.session.messages()
            run.remember("Opens at 10.", "hours")
            run.recall("opens")
        space.store.erase(context=ANN)


def test_a_record_without_its_overlay_leaves_a_store_that_can_be_exported(export):
    root, clock, valid = export
    records = json_lines(valid)
    next(one for one in records if one.get("ended_how") == "forgotten")["instance"] = "other"
    with Space.open(root, ":memory:", clock=clock) as space:
        assert space.store.import_(map(json.dumps, records))["skipped"] == 0
        assert space.store.import_(exported(space).splitlines())["entries"] == 0


@pytest.fixture
def start(folder):
    """Starts a run that has one entry and one file, in an overlay of its own."""
    with Space.open(folder, ":memory:") as space:

        def starter(question="bill"):
            run = space.run("a", {"user": os.urandom(8).hex()}, {"question": question})
            run.remember("one\ntwo", "/memories/a/b.md")
            return run, run.remember("Prefers email.", "contact").entry.id

        yield starter


@tries(120)
@given(query=texts | st.text())
def test_queries(start, query):
    with start(query)[0] as run:
        assert all(0 <= hit.score <= 1 for hit in run.recall(query))
        assert run.prompt.encode()


def calls(id):
    file = {"path": "/memories/a/b.md"}
    return [
        ("remember", {"text": "Prefers post.", "key": "contact", "replaces": id}),
        ("recall", {"query": "email", "memory": "notes", "limit": 2, "offset": 0}),
        ("forget", {"id": id}),
        ("forget", {"key": "contact"}),
        ("files", file | {"command": "view", "view_range": [1, 2]}),
        ("files", {"command": "create", "path": "/memories/c.md", "file_text": "three"}),
        ("files", file | {"command": "str_replace", "old_str": "one", "new_str": "1"}),
        ("files", file | {"command": "insert", "insert_line": 1, "insert_text": "half"}),
        ("files", file | {"command": "delete"}),
        ("files", {"command": "rename", "old_path": "/memories/a", "new_path": "/memories/d"}),
    ]


@pytest.mark.parametrize("number", range(len(calls(""))))
@tries(30)
@given(data=st.data())
def test_tool_arguments(start, number, data):
    run, id = start()
    name, valid = calls(id)[number]
    damaged = mutated(json.dumps(valid)).map(lambda text: text.decode(errors="surrogateescape"))
    with run:
        reply = run.call(name, data.draw(altered(valid) | damaged))
        assert reply.encode()
        assert reply.refused == (run.events[-1]["type"] == "memory.refused")


def test_a_number_too_long_to_print_is_refused(start, folder):
    with start()[0] as run:
        assert run.call("remember", {"text": "A fact.", "key": 10**5000}).refused
    with pytest.raises(SpacekitError, match="question"):
        start(10**5000)


def test_a_file_with_crlf_is_shown_and_edited_by_its_lines(start):
    with start()[0] as run:
        file = {"path": "/memories/c.md"}
        run.call("files", file | {"command": "create", "file_text": "a\r\nb\r\nc\r\n"})
        assert run.call("files", file | {"command": "view"}).endswith("a\n     2\tb\n     3\tc")
        run.call("files", file | {"command": "str_replace", "old_str": "a\nb", "new_str": "x\r\ny"})
        run.call("files", file | {"command": "str_replace", "old_str": "y\r\nc", "new_str": "z"})
        run.call("files", file | {"command": "insert", "insert_line": 1, "insert_text": "m\r\n"})
        assert run.call("files", file | {"command": "view"}).endswith("x\n     2\tm\n     3\tz")
