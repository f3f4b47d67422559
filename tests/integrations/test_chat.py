import json
import os
import pty
import signal
import socket
import subprocess
import sys
import threading

import pytest

from spacekit import Space, SpacekitError
from spacekit.integrations.chat import Chat
from tests.mock_openai import Call, Failure
from tests.support import BIN, GITHUB_TOKEN, cli, json_lines, shown

CONTRACT = {"contract_id": "88"}


@pytest.fixture
def space(sample):
    with Space.open(sample) as space:
        yield space


@pytest.fixture
def command(sample, server):
    model = ["--model", "qwen3:8b", "--base-url", server.url]
    return ["chat", "support", "--space", sample, "--context", "contract_id=88", *model]


@pytest.fixture
def send(space, server):
    def send(message, **options):
        pieces = []
        options = {"model": "mock", "base_url": server.url, "context": CONTRACT} | options
        with Chat(space, "support", **options) as chat:
            chat.send(message, pieces.append)
        return "".join(pieces)

    return send


def test_a_preference_reaches_the_next_conversation_of_that_contract_alone(command, server, send):
    server.replies = [["One moment.", Call("remember", {"text": "Prefers email."})], ["No", "ted."]]
    done = cli(*command, "Email me.")
    assert done.stdout == "One moment.\nNoted.\n"
    assert "[read] house-style" in done.stderr
    assert "[remembered] customer-notes: added" in done.stderr
    assert server.requests[0]["model"] == "qwen3:8b"
    send("Hello")
    assert shown(server.said("system")[0]) == ["Prefers email."]
    send("Hello", context={"contract_id": "89"})
    assert shown(server.said("system")[0]) == []


def test_each_piped_line_is_a_turn_and_nothing_drives_the_terminal(command, server):
    server.replies = [Call("recall", {"query": "tone"}), "\x1b[2JOne", Call("remember", {}), "Two"]
    done = cli(*command, stdin="First\n\nSecond\n")
    assert done.stdout == "\\x1b[2JOne\nTwo\n"
    assert '[recalled] "tone"' in done.stderr and "[refused]" in done.stderr
    assert done.stderr.count("[read] house-style") == 2
    assert server.said("user") == ["First", "Second"]


def test_a_session_goes_on_and_stores_no_credential_or_prompt(send, server, space, sample):
    server.replies = [Call("remember", {"text": f"Token:\n{GITHUB_TOKEN}"}), f"No {GITHUB_TOKEN}"]
    send(f"Keep {GITHUB_TOKEN}", session="s")
    assert "Refused" in server.said("tool")[0]
    send("Again", session="s")
    assert server.said("user") == ["Keep [redacted]", "Again"]
    assert len(server.said("system")) == 1
    for file in (sample / ".spacekit").iterdir():
        # Closing a file would drop this process's SQLite locks on it, so another process reads it.
        assert GITHUB_TOKEN.encode() not in subprocess.check_output(["cat", file])
    with space.run("support", CONTRACT, session="s") as run:
        assert "service desk" not in json.dumps(run.session.messages())


def test_another_programs_session_is_refused(send, space):
    with space.run("support", CONTRACT, session="s") as run:
        run.session.append({"role": "user", "content": "Hello"})
    with pytest.raises(SpacekitError, match="new session id"):
        send("Hello", session="s")


def test_the_agents_model_and_the_environments_server(send, server, sample, monkeypatch):
    file = sample / "agents/support.agent.md"
    file.write_text(file.read_text().replace("inputs:", "model: openai:local\ninputs:"))
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    assert send("Hello", model=None, base_url=None) == "Done."
    assert server.requests[0]["model"] == "local"


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({}, "names no model"),
        ({"model": "openai:gpt-5"}, "needs a key in OPENAI_API_KEY"),
        ({"model": "anthropic:claude-sonnet-4-5"}, "needs a key in ANTHROPIC_API_KEY"),
        ({"model": "nowhere:x"}, "PROVIDER:NAME"),
        ({"model": "x", "base_url": "localhost/v1"}, "not an HTTP URL"),
        ({"model": "x", "base_url": "http://localhost:port"}, "not an HTTP URL"),
    ],
)
def test_a_model_that_cannot_be_used_is_named_before_any_turn(space, options, said):
    with pytest.raises(SpacekitError, match=said):
        Chat(space, "support", **options)


def test_an_http_error_is_one_line_without_the_key(command, server):
    server.replies = [Failure(401, "Wrong key:\nopen-sesame")]
    done = cli(*command, "-m", "Hello", env={"OPENAI_API_KEY": "open-sesame"}, code=1)
    assert "HTTP 401: Wrong key: [redacted]\nhelp: Check the API key." in done.stderr
    assert done.stdout == ""


def test_a_server_that_cannot_be_reached(send):
    with socket.socket() as deaf, pytest.raises(SpacekitError, match="cannot be reached"):
        deaf.bind(("127.0.0.1", 0))
        send("Hello", base_url=f"http://127.0.0.1:{deaf.getsockname()[1]}/v1")


def test_a_missing_extra_says_how_to_install_it(command):
    code = "import sys; sys.modules['openai'] = None; from spacekit.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", code, *command, "Hi"], capture_output=True)
    assert done.returncode == 1
    assert b'".[chat]"' in done.stderr and b"Traceback" not in done.stderr


def test_a_reply_streams_and_ctrl_c_cancels_its_run(command, server, sample):
    server.replies = [["Half", threading.Event()]]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([BIN / "spacekit", *command, "Hi"], **pipes) as process:
        assert process.stdout.read(4) == b"Half"
        process.send_signal(signal.SIGINT)
        assert b"Traceback" not in process.communicate(timeout=30)[1]
    assert process.returncode == 130
    last = json_lines(cli("trace", "--json", "--space", sample).stdout)[-1]
    assert last["status"] == "cancelled"


def test_a_terminal_outlives_a_model_error_and_ends_at_ctrl_d(command, server):
    server.replies = ["One", Failure(400, "No"), "Three"]
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"First\nSecond\nThird\n\x04")
    done = subprocess.run(
        [BIN / "spacekit", *command], stdin=terminal, capture_output=True, timeout=60
    )
    os.close(keyboard)
    os.close(terminal)
    assert (done.returncode, done.stdout) == (0, b"One\nThree\n")
    assert b"HTTP 400" in done.stderr
    assert server.said("user") == ["First", "Third"]


def test_a_missing_context_key_is_named_before_any_turn(space, server):
    with pytest.raises(SpacekitError, match="contract_id"):
        Chat(space, "support", model="mock", base_url=server.url)


def test_piped_bytes_that_are_not_utf8_are_refused_not_garbled(command, server):
    done = cli(*command, stdin="Hello\nCall me Müller.\n".encode("cp1252"), code=1)
    assert "UTF-8" in done.stderr
    assert server.said("user") == ["Hello"]


def test_anothers_session_is_refused_before_anything_is_typed(command, space):
    space.run("support", {"contract_id": "89"}, session="s").close()
    assert "another context" in cli(*command, "--session", "s", code=1).stderr
