"""The SDK's real client against the real command, over stdio and over HTTP on loopback."""

import asyncio
import json
import re
import signal
import subprocess
from contextlib import asynccontextmanager, contextmanager, nullcontext
from datetime import timedelta

import httpx2
import pytest
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from spacekit import Space, SpacekitError
from spacekit.integrations.mcp import tools as mcp_tools
from spacekit.runtime.request import Caller
from tests.support import (
    BIN,
    GITHUB_TOKEN,
    WRITER,
    cli,
    notes_space,
    prompt_of,
    remember,
    shown,
    types,
    write_files,
)

pytestmark = pytest.mark.server

FILES = notes_space("scope: user")
READER = "---\nmemory:\n  read: notes\n---\nOnly read.\n"
HELLO = {
    "jsonrpc": "2.0",
    "id": 1,
    "method": "initialize",
    "params": {
        "protocolVersion": "2025-06-18",
        "capabilities": {},
        "clientInfo": {"name": "test", "version": "1"},
    },
}


async def said(client, tool, error=False, **arguments):
    result = await client.call_tool(tool, arguments)
    assert result.is_error == error, result
    return result.content[0].text


async def tools_of(client):
    return {tool.name: tool for tool in (await client.list_tools()).tools}


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_a_client_started_from_the_printed_config(root, tmp_path, mode):
    write_files(root, FILES)
    options = ("--context", "user=1", "--store", "s.db", "--instance", "eu", "--print-config")
    [entry] = json.loads(cli("mcp", "a", *options, cwd=root).stdout)["mcpServers"].values()

    async def story():
        async with Client(StdioServerParameters(**entry, cwd=tmp_path), mode=mode) as client:
            assert "read_memory first" in client.instructions
            hints = {
                name: (tool.annotations.read_only_hint, tool.annotations.destructive_hint)
                for name, tool in (await tools_of(client)).items()
            }
            reads = (True, False)
            assert hints == {"read_memory": reads, "recall": reads, "remember": (False, True)}
            await said(client, "remember", text="Prefers email.", key=None, replaces="")
            assert shown(await said(client, "read_memory", page=None)) == ["Prefers email."]
            assert "no argument" in await said(client, "remember", True, text="x", user="2")
            assert "no argument" in await said(client, "read_memory", True, user="2")
            refusal = await said(client, "remember", True, text=GITHUB_TOKEN)
            assert "Leave the secret out" in refusal and GITHUB_TOKEN not in refusal
            write_files(root, {"agents/a.agent.md": READER})
            assert "Only read." in await said(client, "read_memory")
            assert list(await tools_of(client)) == ["read_memory", "recall"]
            assert "one of: read_memory, recall." in await said(client, "remember", True, text="x")
            (root / "memory/notes.memory.md").unlink()
            assert "notes" in await said(client, "read_memory", True)

    asyncio.run(story())
    with Space.open(root, root / "s.db", "eu") as space:
        runs = space.traces.runs()
        assert [run.context for run in runs] == [{"user": "1"}] * 8
        assert sum("memory.refused" in types(space.traces.events(run.id)) for run in runs) == 4


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_a_client_is_told_when_the_tools_change(root, mode):
    async def hear(message):
        if getattr(message, "method", None) == "notifications/tools/list_changed":
            changed.set()

    async def story():
        server = StdioServerParameters(command=str(BIN / "spacekit"), args=["mcp", "a"], cwd=root)
        async with (
            Client(server, mode=mode, message_handler=hear) as client,
            nullcontext() if mode == "legacy" else client.listen(tools_list_changed=True),
        ):
            assert client.server_capabilities.tools.list_changed
            assert "remember" not in await tools_of(client)
            for harmless in ("---\nmemory: [half saved", READER + "Other words.\n"):
                write_files(root, {"agents/a.agent.md": harmless})
                await asyncio.sleep(1.2)
            assert not changed.is_set()
            write_files(root, {"agents/a.agent.md": WRITER})
            await asyncio.wait_for(changed.wait(), 20)
            assert "remember" in await tools_of(client)

    write_files(root, notes_space(agent=READER))
    changed = asyncio.Event()
    asyncio.run(story())


def test_calls_that_are_sent_together_land_in_their_order(root):
    texts = [f"Version {number}." for number in range(30)]
    calls = [{"name": "remember", "arguments": {"text": text}} for text in texts]
    messages = [HELLO | {"method": "tools/call", "id": str(c), "params": c} for c in calls]
    ready = {"jsonrpc": "2.0", "method": "notifications/initialized"}
    write_files(root, notes_space())
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with subprocess.Popen([BIN / "spacekit", "mcp", "a"], cwd=root, text=True, **pipes) as server:
        print(*map(json.dumps, [HELLO, ready, *messages]), sep="\n", file=server.stdin, flush=True)
        assert all("result" in json.loads(server.stdout.readline()) for _ in [HELLO, *messages])
    with Space.open(root) as space:
        assert shown(prompt_of(space)) == texts


def test_warnings_stay_off_stdout(root):
    write_files(root, notes_space("retention_day: 3"))
    call = {"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": {"name": "read_memory"}}
    ready = {"jsonrpc": "2.0", "method": "notifications/initialized"}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([BIN / "spacekit", "mcp", "a"], cwd=root, text=True, **pipes) as server:
        for messages in ([HELLO], [ready, call]):
            print(*map(json.dumps, messages), sep="\n", file=server.stdin, flush=True)
            assert "result" in json.loads(server.stdout.readline())
        rest, errors = server.communicate(timeout=30)
    assert (rest, server.returncode) == ("", 0)
    assert "retention_days" in errors


def test_pages_add_up_and_give_way_to_inputs(open_space):
    agent = WRITER.replace("memory:", "inputs: [page, required]\nmemory:")
    seed = "A line of the seed.\n" * 1500 + "é" * 45_000
    space = open_space({"agents/a.agent.md": agent, "memory/notes.memory.md": seed})

    def read(**arguments):
        return mcp_tools.call(
            space, Caller("a"), "read_memory", {"page": "home", **arguments}
        ).texts

    page, footer = read()
    pages = [page]
    while found := re.search(r'memory_page=(\d+) and version="(\w+)"', footer):
        version = found[2]
        page, footer = read(memory_page=int(found[1]), version=version)
        pages.append(page)
    assert "".join(pages) == prompt_of(space)
    assert len(pages) > 3 and max(map(len, pages)) <= mcp_tools.PAGE_CHARACTERS
    with pytest.raises(SpacekitError, match=f"has {len(pages)} pages"):
        read(memory_page=99)
    remember(space, "New.")
    with pytest.raises(SpacekitError, match="changed since"):
        read(memory_page=2, version=version)


@pytest.mark.parametrize(
    ("arguments", "code", "reason"),
    [
        ("nobody", 1, "nobody"),
        ("a", 1, "--context user=VALUE"),
        ("a --context user=1 --notebook none", 1, "no notebook"),
        ("a --context user=1 --store memory", 1, "store"),
        ("--http nobody --port 0", 1, "nobody"),
        ("", 2, "AGENT"),
        ("--http --context user=1", 2, "token"),
        ("a --port 0", 2, "needs --http"),
        ("--http --port 0 --allowed-host https://memory.test", 1, "such as memory.example.com"),
        ("--http --port 0 --allowed-host *", 1, "such as memory.example.com"),
        ("--http --port 0 --allowed-origin desk.test", 1, "such as https://"),
        ("--http --port 0 --allowed-origin https://desk.test/app", 1, "such as https://"),
    ],
)
def test_a_bad_start_says_why(root, arguments, code, reason):
    done = cli("mcp", *arguments.split(), cwd=write_files(root, FILES), code=code)
    assert reason in done.stderr and not done.stdout


def test_the_config_holds_no_password(root):
    store = "postgresql://app:hun%40ter2@127.0.0.1/db?schema=s&%70assword=hunter2"
    done = cli("mcp", "a", "--print-config", "--store", store, cwd=write_files(root, notes_space()))
    assert '"postgresql://app@127.0.0.1/db?schema=s"' in done.stdout
    assert "PGPASSWORD" in done.stderr and "ter2" not in done.stdout + done.stderr


@contextmanager
def serving(root, store, *arguments):
    command = [BIN / "spacekit", "mcp", "--http", "--port", "0", "--store", store, *arguments]
    with (
        (root.parent / "server.log").open("a") as log,
        subprocess.Popen(command, cwd=root, stdout=subprocess.PIPE, stderr=log) as server,
    ):
        try:
            url = server.stdout.readline().decode().strip()
            assert re.fullmatch(r"http://127\.0\.0\.1:\d+/mcp", url)
            yield url
        finally:
            server.terminate()


def bearer(token):
    return {"Authorization": f"Bearer {token.token}"}


@asynccontextmanager
async def connected(url, token, mode="auto"):
    async with (
        httpx2.AsyncClient(headers=bearer(token), trust_env=False, timeout=30) as http,
        Client(streamable_http_client(url, http_client=http), mode=mode) as client,
    ):
        yield client


def post(url, headers):
    headers = {"Accept": "application/json, text/event-stream", **headers}
    return httpx2.post(url, json=HELLO, headers=headers, trust_env=False, timeout=30)


def test_two_servers_share_a_store_and_keep_users_apart(root, store):
    async def user(token, first, second):
        text = f"I am {token.context['user']}."
        async with connected(first, token) as one, connected(second, token, "legacy") as two:
            await said(one, "remember", text=text)
            assert shown(await said(two, "read_memory")) == [text]
            assert shown(await said(one, "read_memory")) == [text]
            assert (await said(two, "recall")).count("I am") == 1
            await said(two, "remember", True, text="Mine.", context={"user": "0"})

    async def story(tokens, *urls):
        await asyncio.gather(*(user(token, *urls) for token in tokens))
        async with connected(urls[0], tokens[0]) as client:
            write_files(root, {"agents/a.agent.md": READER})
            await said(client, "remember", True, text="No longer granted.")
            space.tokens.revoke(tokens[0].id)
            with pytest.raises(MCPError):
                await client.call_tool("read_memory")

    write_files(root, FILES)
    with Space.open(root, store) as space, serving(root, store) as a, serving(root, store) as b:
        tokens = [space.tokens.create("a", {"user": n}) for n in range(3)]
        asyncio.run(story(tokens, a, b))
        assert [post(b, bearer(token)).status_code for token in tokens] == [401, 200, 200]


def test_bad_tokens_hosts_and_origins_are_refused(root, tmp_path):
    store, user = tmp_path / "store.db", {"user": "1"}
    write_files(root, FILES | {"agents/b.agent.md": READER})
    allowed = ("--allowed-host", "memory.test", "--allowed-origin", "https://desk.test")
    with Space.open(root, store) as space, Space.open(root, store, "other") as other:
        good = bearer(space.tokens.create("a", user))
        bad = [
            {},
            {"Authorization": "Bearer wrong"},
            {"Authorization": good["Authorization"].replace("Bearer", "Basic")},
            bearer(space.tokens.create("a", user, expires=timedelta(microseconds=1))),
            bearer(space.tokens.create("b", user)),
            bearer(other.tokens.create("a", user)),
        ]
    with serving(root, store, "a", *allowed) as url:
        answers = [post(url, headers) for headers in bad]
        assert {(answer.status_code, answer.text) for answer in answers} == {(401, answers[0].text)}
        assert answers[0].headers["WWW-Authenticate"].startswith("Bearer")
        for headers, status in [
            ({"Host": "memory.test:8443", "Origin": "https://desk.test"}, 200),
            ({"Host": "other.test"}, 421),
            ({"Origin": "https://other.test"}, 403),
        ]:
            assert post(url, good | headers).status_code == status
        assert "mcp-session-id" not in post(url, good).headers
        port = httpx2.URL(url).port
        assert "Cannot listen" in cli("mcp", "--http", "--port", port, cwd=root, code=1).stderr
    log = (tmp_path / "server.log").read_text()
    assert "instance 'other'" in log and "expired" in log and "spacekit_" not in log


def test_a_store_out_of_reach_is_not_a_wrong_token(root, postgres):
    store = postgres.new_store()
    with Space.open(write_files(root, FILES), store) as space:
        token = space.tokens.create("a", {"user": "1"})
    with serving(root, store) as url:
        postgres.stop()
        try:
            answer = post(url, bearer(token))
        finally:
            postgres.start()
    assert answer.status_code == 503 and "postgres" not in answer.text


def test_ctrl_c_stops_a_server_that_waits_for_input(root):
    write_files(root, notes_space())
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with subprocess.Popen([BIN / "spacekit", "mcp", "a"], cwd=root, text=True, **pipes) as server:
        print(json.dumps(HELLO), file=server.stdin, flush=True)
        assert "result" in json.loads(server.stdout.readline())
        server.send_signal(signal.SIGINT)
        assert server.wait(10) == -signal.SIGINT


def test_a_remote_caller_learns_nothing_from_a_failure(root, tmp_path):
    async def story(url):
        async with connected(url, token) as client:
            (root / "agents/a.agent.md").rename(root / "agents/payroll.agent.md")
            with pytest.raises(MCPError) as listing:
                await client.list_tools()
            return str(listing.value), await said(client, "recall", True)

    with Space.open(write_files(root, FILES), tmp_path / "store.db") as space:
        token = space.tokens.create("a", {"user": "1"})
    with serving(root, tmp_path / "store.db") as url:
        for text in asyncio.run(story(url)):
            assert "log says why" in text and "payroll" not in text and str(root) not in text
    assert "payroll" in (tmp_path / "server.log").read_text()
