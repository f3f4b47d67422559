"""Results and schemas that a coding agent takes whole."""

import asyncio
import json
import os
import re

import pytest
from mcp import Client, StdioServerParameters

from spacekit import RefusedError
from spacekit.core.text import one_line
from spacekit.definitions.clients import CLIENTS
from spacekit.integrations.mcp.tools import ClientOptions, call, offered
from spacekit.runtime.request import Caller
from tests.support import BIN, cli, notes_space, prompt_of, shown, with_options, write_files

CALLER = Caller("a")


def all_pages(space, tool, fit, **arguments):
    results = [call(space, CALLER, tool, arguments, fit)]
    for page in range(2, results[0].fields["pages"] + 1):
        assert f"page={page}" in results[-1].notes[0]
        results.append(call(space, CALLER, tool, arguments | {"page": page}, fit))
    for result in results:
        as_json = json.dumps(result.structured(), ensure_ascii=False)
        assert max(len(as_json.encode()), len("".join(result.texts).encode())) <= fit.max_bytes
    return "".join(result.reply for result in results)


@pytest.mark.slow
@pytest.mark.parametrize(
    "sentence", ['Service {} "logs".\n\\', "サービス{}のログは専用のキューです。"]
)
def test_every_page_is_within_the_limit_and_none_is_lost(open_space, sentence):
    space = open_space(notes_space("", with_options("budget: 60000")))
    longest = "zebra " + (sentence * 2000)[:15_990] + "."
    with space.run("a") as run:
        run.remember_many([*map(sentence.format, range(1000)), longest])
    for size in {2000, *(client.reply_bytes for client in CLIENTS.values())}:
        assert all_pages(space, "read_memory", ClientOptions(size)) == prompt_of(space)
        assert shown(all_pages(space, "recall", ClientOptions(size), query="zebra")) == [
            one_line(longest)
        ]
        assert len(shown(all_pages(space, "recall", ClientOptions(size), limit=50, offset=1))) == 50
    with pytest.raises(RefusedError, match="page=1"):
        call(space, CALLER, "recall", {"page": 99}, ClientOptions(8000))


def test_a_reply_that_cannot_be_paged_is_cut_and_says_so(open_space):
    agent = "---\nmemory: {read: notes, tools: [files]}\n---\n"
    space = open_space(notes_space("", agent) | {"memory/notes.memory.md": "A line.\n" * 1000})
    arguments = {"command": "view", "path": "/memories/seeds/notes.md"}
    text, note = call(space, CALLER, "files", arguments, ClientOptions(2000)).texts
    assert len(text + note) < 2000 and "view_range" in note


def test_inputs_have_safe_names_and_keep_their_own(open_space):
    names = ["größe", "grosse", "質問", "a:b", "x" * 70, "päge", "plain"]
    space = open_space(notes_space("", f"---\ninputs: [{', '.join(names)}]\n---\n"))
    properties = offered(space, CALLER)[0].schema["properties"]
    assert len(properties) == len(names) + 2
    assert all(re.fullmatch(r"[a-zA-Z0-9_.-]{1,64}", name) for name in properties)
    for name in names:
        safe = next((one for one in properties if f"'{name}'" in str(properties[one])), name)
        for spelling in (safe, name):
            run = call(space, CALLER, "read_memory", {spelling: "XL"}).fields["run"]
            assert space.traces.events(run)[0]["inputs"] == {name: "XL"}


def test_read_memory_takes_paths_and_can_leave_out_what_is_synced(open_space):
    agent = "---\nmemory: {read: [notes, {name: go, paths: '*.go'}]}\n---\nHelp.\n"
    space = open_space(notes_space("", agent) | {"memory/go.memory.md": "Wrap errors.\n"})
    for paths in (["a.go"], "a.go", '["a.go"]'):
        [text] = call(
            space, CALLER, "read_memory", {"paths": paths}, ClientOptions(synced=True)
        ).texts
        assert "Wrap errors." in text and "Seed." not in text and "Help." not in text
    assert "Wrap errors." not in call(space, CALLER, "read_memory", {}).reply


@pytest.mark.server
def test_structured_content_has_the_whole_text_and_the_facts(root):
    write_files(root, notes_space())
    server = StdioServerParameters(
        command=str(BIN / "spacekit"), args=["mcp", "a"], cwd=root, env=dict(os.environ)
    )

    async def story():
        async with Client(server) as client:
            calls = (
                ("remember", {"text": "Has tea."}),
                ("recall", {"query": "tea"}),
                ("read_memory", {}),
            )
            return [await client.call_tool(*one) for one in calls]

    results = asyncio.run(story())
    assert all(one.structured_content["text"] == one.content[0].text for one in results)
    added, found, read = (one.structured_content for one in results)
    assert added["outcome"] == "added"
    assert [hit["id"] for hit in found["hits"]] == [added["entry"]]
    assert (read["page"], read["pages"]) == (1, 1)


def test_the_printed_config_carries_the_models_and_the_limit(root):
    write_files(root, notes_space() | {"models/e5/config.json": "{}"})
    models = {"SPACEKIT_EMBEDDER": "models/e5", "SPACEKIT_RERANKER": "org/reranker"}
    done = cli("mcp", "a", "--print-config", "--max-bytes", 9000, cwd=root, env=models)
    [server] = json.loads(done.stdout)["mcpServers"].values()
    assert server["env"] == models | {"SPACEKIT_EMBEDDER": str(root / "models/e5")}
    assert server["args"][-2:] == ["--max-bytes", "9000"]
