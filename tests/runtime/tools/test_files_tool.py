"""The `files` tool, on every store, and through the Anthropic SDK's real tool runner."""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import anthropic
import pytest

from spacekit import SpacekitError
from spacekit.integrations.anthropic import AsyncMemoryTool, MemoryTool
from tests.support import GITHUB_TOKEN, notes_space, prompt_of, shown, snapshot, types

AGENT = "---\nmemory: {read: notes, write: notes, tools: [files]}\n---\n"
NOTES = "/memories/notes.md"


def files(run, command, path=NOTES, **more):
    return run.call("files", {"command": command, "path": path, **more})


def test_the_six_commands(open_space, root):
    space = open_space(notes_space(agent=AGENT))
    before = snapshot(root)
    with space.run("a") as run:
        assert not files(run, "create", file_text="one\nthree\n").refused
        assert not files(run, "insert", insert_line=1, insert_text="tow\n").refused
        assert not files(run, "str_replace", old_str="tow", new_str="two").refused
        assert files(run, "view").endswith("     1\tone\n     2\ttwo\n     3\tthree")
        assert files(run, "view", view_range=[2, 2]).endswith("numbers:\n     2\ttwo")
        assert not files(run, "str_replace", old_str="three\n", new_str="").refused
        assert not files(run, "rename", None, old_path=NOTES, new_path="/memories/a/b.md").refused
        assert not files(run, "rename", "", old_path="/memories/a", new_path="/memories/c").refused
        listed = [line.split("\t")[1] for line in files(run, "view", "/memories/").split("\n")[1:]]
        assert [path.removeprefix("/memories") for path in listed] == [
            "",
            "/c",
            "/c/b.md",
            "/seeds",
            "/seeds/notes.md",
        ]
        assert "     1\tSeed." in files(run, "view", "/memories/seeds/notes.md")
    [entry] = space.store.entries()
    assert (entry.key, entry.text, len(space.store.history(entry.id))) == (
        "/memories/c/b.md",
        "one\ntwo",
        5,
    )
    with space.run("a") as later:
        assert not files(later, "delete", "/memories/c").refused
    assert space.store.entries() == []
    space.store.undo(later.id)
    assert shown(prompt_of(space)) == ["one\\ntwo"] and snapshot(root) == before


@pytest.mark.parametrize(
    "path",
    [
        "/etc/passwd",
        "/memories/../x",
        "memories/x",
        "/memoriesx/y",
        "/memories/..\\x",
        "/memories/%2e%2e/x",
        "/memories/a\0",
        "/memories/" + "x" * 256,
        "/memories",
        "/memories/seeds/notes.md",
        "/memories/seeds/new.md",
        f"{NOTES}/below",
        NOTES,
    ],
    ids=lambda path: ascii(path[:30]),
)
def test_paths_that_cannot_be_created(open_space, path):
    space = open_space(notes_space(agent=AGENT))
    with space.run("a") as run:
        files(run, "create", file_text="Kept.")
        assert files(run, "create", path, file_text="Other.").refused
        assert types(run.events)[-1] == "memory.refused"
    assert [entry.text for entry in space.store.entries()] == ["Kept."]


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ({"command": "str_replace", "old_str": "x"}, "not in the file"),
        ({"command": "str_replace", "old_str": "a", "new_str": "b"}, "more than once"),
        ({"command": "str_replace", "old_str": "ghp", "new_str": GITHUB_TOKEN}, "credential"),
        ({"command": "insert", "insert_line": 5, "insert_text": "x"}, "0 (the start) to 1"),
        ({"command": "insert", "insert_line": 0, "insert_text": "x" * 16_000}, "16,000"),
        ({"command": "view", "view_range": [3, 1]}, "lines 1 to 1"),
        ({"command": "view", "view_range": [1, "end"]}, "`view_range[1]` must be an integer"),
        ({"command": "str_replace", "old_str": "a", "file_text": "b"}, "as `new_str`"),
        ({"command": "str_replace", "old_str": "a", "insert_text": "b"}, "as `new_str`"),
        ({"command": "delete", "path": "/memories/note"}, "does not exist"),
        ({"command": "insert"}, "needs `insert_line`"),
        ({"command": "append"}, "one of: view"),
    ],
)
def test_refusals_say_what_to_do(open_space, arguments, says):
    with open_space(notes_space(agent=AGENT)).run("a") as run:
        files(run, "create", file_text="a a ghp")
        reply = files(run, **arguments)
    assert reply.refused and says in reply


def test_runs_that_edit_one_file_lose_no_edit(open_space):
    files(open_space(notes_space(agent=AGENT)).run("a"), "create", file_text="start")
    runs = [open_space().run("a") for _ in range(6)]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda run: files(run, "insert", insert_line=1, insert_text=run.id), runs))
    [entry] = open_space().store.entries()
    assert sorted(entry.text.split()) == sorted(["start", *(run.id for run in runs)])


def test_files_keep_to_the_bindings(open_space):
    agents = {"agents/blind.agent.md": "---\nmemory: {write: notes, tools: [files]}\n---\n"}
    agents |= {"agents/reader.agent.md": "---\nmemory: {read: notes, tools: [files]}\n---\n"}
    space = open_space(notes_space("scope: user", AGENT) | agents)
    for agent in ("a", "blind"):
        assert not files(space.run(agent, {"user": 7}), "create", file_text="Mine.").refused
    for agent, user in (("a", 8), ("blind", 7), ("reader", 7)):
        assert files(space.run(agent, {"user": user}), "view").refused
    assert "seeds" not in files(space.run("blind", {"user": 7}), "view", "/memories")
    assert "no write set" in files(space.run("reader", {"user": 7}), "create", file_text="X.")


@pytest.fixture
def server():
    """A Messages API on loopback. Its model tries a bad path, then keeps what the user said."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["content-length"])))
            requests.append(request)
            turn, said = len(request["messages"]) // 2, request["messages"][0]["content"]
            content = {"type": "text", "text": "Done."}
            if turn < 2 and said != "Hello.":
                arguments = {"command": "create", "path": ["/x", NOTES][turn], "file_text": said}
                content = {
                    "type": "tool_use",
                    "id": f"t{turn}",
                    "name": "memory",
                    "input": arguments,
                }
            reply = {"id": "m", "type": "message", "role": "assistant", "model": "mock"}
            reply |= {"content": [content], "usage": {"input_tokens": 1, "output_tokens": 1}}
            reply["stop_reason"] = "end_turn" if "text" in content else "tool_use"
            self.send_response(200)
            self.send_header("content-type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield {"base_url": f"http://127.0.0.1:{server.server_port}", "api_key": "none"}, requests
        server.shutdown()


def conversation(run, tool, said):
    options = {"model": "mock", "max_tokens": 100, "system": run.prompt, "thread": False}
    return options | {"tools": [tool], "messages": [{"role": "user", "content": said}]}


def talk(space, client, user, said):
    with space.run("a", {"user": user}) as run, anthropic.Anthropic(**client) as api:
        api.beta.messages.tool_runner(**conversation(run, MemoryTool(run), said)).until_done()


def talk_async(space, client, user, said):
    async def main():
        async with (
            space.arun("a", {"user": user}) as run,
            anthropic.AsyncAnthropic(**client) as api,
        ):
            options = conversation(run, AsyncMemoryTool(run), said)
            await api.beta.messages.tool_runner(**options).until_done()

    asyncio.run(main())


@pytest.mark.parametrize("converse", [talk, talk_async])
def test_the_anthropic_tool_runner(open_space, server, converse):
    space, (client, requests) = open_space(notes_space("scope: user", AGENT)), server
    converse(space, client, 7, "I prefer email.")
    assert requests[0]["tools"] == [{"type": "memory_20250818", "name": "memory"}]
    [refusal] = requests[1]["messages"][-1]["content"]
    assert refusal["is_error"] and "inside /memories" in str(refusal["content"])
    for user, expected in ((7, ["I prefer email."]), (8, [])):
        converse(space, client, user, "Hello.")
        assert shown(requests[-1]["system"]) == expected


def test_the_memory_tool_must_be_granted(open_space):
    with pytest.raises(SpacekitError, match="not granted"):
        MemoryTool(open_space(notes_space()).run("a"))


@pytest.mark.parametrize("viewed", [True, False])
def test_a_rewrite_does_not_drop_an_edit_that_it_has_not_seen(open_space, clock, viewed):
    space = open_space(notes_space(agent=AGENT))
    files(space.run("a"), "create", "/memories/a.md", file_text="Untouched.")
    files(space.run("a"), "create", file_text="one")
    with space.run("a") as run, space.run("a") as other:
        files(run, "view") if viewed else clock.advance(seconds=1)
        files(other, "insert", insert_line=1, insert_text="two")
        reply = files(run, "delete")
        assert reply.refused and f"View {NOTES}" in reply
        assert len(space.store.entries()) == 2
        assert "two" in files(run, "view")
        assert not files(run, "delete").refused
        assert not files(run, "delete", "/memories/a.md").refused


@pytest.mark.parametrize("options", [{"prompt": False}, {"session": "s"}])
def test_deleting_a_file_that_the_run_never_saw_hands_its_text_back(open_space, clock, options):
    space = open_space(notes_space(agent=AGENT))
    with space.run("a") as run:
        files(run, "create", file_text="one")
    with space.run("a", **options) as earlier:
        files(earlier, "view")
    with space.run("a") as other:
        files(other, "insert", insert_line=1, insert_text="two")
        files(other, "create", "/memories/b.md", file_text="three")
    clock.advance(seconds=1)
    with space.run("a", **options) as later:
        assert "2\ttwo" in files(later, "delete")
    with space.run("a") as shown_it:
        assert files(shown_it, "delete", "/memories/b.md") == "Successfully deleted /memories/b.md"


def test_deleting_a_large_folder_hands_back_about_a_page(open_space):
    space = open_space(notes_space(agent=AGENT))
    with space.run("a") as run:
        for number in range(5):
            files(run, "create", f"/memories/old/{number}.md", file_text="word " * 3000)
    with space.run("a", prompt=False) as run:
        assert files(run, "delete", "/memories/old").endswith("word\nAnd 3 more.")
    assert not space.store.entries()


def test_deleting_shows_nothing_to_an_agent_that_only_writes(open_space):
    space = open_space(notes_space(agent=AGENT.replace("read: notes, ", "")))
    with space.run("a") as run:
        files(run, "create", file_text="one")
    with space.run("a") as run:
        assert files(run, "delete") == f"Successfully deleted {NOTES}"


def test_an_edit_on_top_of_another_runs_says_so(open_space, clock):
    space = open_space(notes_space(agent=AGENT))
    with space.run("a") as run, space.run("a") as other:
        clock.advance(seconds=1)
        files(run, "create", file_text="one")
        assert "Another run" in files(other, "insert", insert_line=0, insert_text="zero")
        assert "Another run" not in files(other, "insert", insert_line=2, insert_text="two")
        assert "Another run" in files(run, "rename", old_path=NOTES, new_path="/memories/b.md")


def test_an_empty_file_is_refused_in_the_words_of_files(open_space):
    with open_space(notes_space(agent=AGENT)).run("a") as run:
        assert "cannot be empty" in files(run, "create", file_text="")
        files(run, "create", file_text="one")
        assert "remove it with delete" in files(run, "str_replace", old_str="one", new_str="")
