"""Servers that are stopped, killed, flooded or kept waiting."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import pytest

from spacekit import Space
from tests.server.support import FILES, of, serving
from tests.support import shown, texts, write_files

pytestmark = pytest.mark.server


@pytest.fixture
def store(tmp_path):
    return str(tmp_path / "store.db")


def until(condition):
    deadline = time.monotonic() + 60
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def test_no_acknowledged_write_is_lost_when_one_of_two_servers_is_killed(root, postgres):
    store, acknowledged, retried = postgres.new_store(), [], []

    def client(user):
        """As a load balancer would, it sends a request that failed to the other server."""
        headers = {"Authorization": f"Bearer {token.token}"}
        with httpx.Client(headers=headers, trust_env=False, timeout=60) as http:

            def post(turn, path, body):
                try:
                    return http.post(urls[turn % 2] + path, json=of(user) | body).raise_for_status()
                except httpx.TransportError:
                    retried.append(user)
                    return http.post(urls[1] + path, json=of(user) | body).raise_for_status()

            own = []
            for turn in range(12):
                own.append(f"Fact {turn} of user {user}.")
                post(turn + user, "/v1/remember", {"text": own[-1]})
                acknowledged.append(own[-1])
                assert shown(post(turn, "/v1/prompt", {}).json()["prompt"]) == own

    with Space.open(write_files(root, FILES), store) as space:
        token = space.tokens.create("a", {"tenant": "t1"}, any_keys=["user"])
        with (
            serving(root, store) as one,
            serving(root, store) as two,
            ThreadPoolExecutor(32) as pool,
        ):
            urls = one.url, two.url
            clients = [pool.submit(client, user) for user in range(32)]
            until(lambda: len(acknowledged) > 100)
            one.process.kill()
            for done in clients:
                done.result()
        assert retried and len(acknowledged) == 32 * 12
        assert sorted(texts(space.store.entries(limit=1000))) == sorted(acknowledged)


def refuses_connections(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) != 0


@pytest.mark.parametrize("workers", ["1", "2"])
def test_sigterm_lets_a_request_finish(space, tokens, root, store, monkeypatch, workers):
    hook = "import pathlib, time\ndef slow(write): pathlib.Path('began').touch(); time.sleep(4)\n"
    write_files(root, {"hooks.py": hook})
    monkeypatch.setenv("PYTHONPATH", str(root))
    monkeypatch.setenv("SPACEKIT_BEFORE_WRITE", "hooks:slow")
    with serving(root, store, "--workers", workers) as served, ThreadPoolExecutor() as pool:
        reply = pool.submit(served, tokens.agent, "POST /v1/remember", {"text": "In time."})
        until((root / "began").exists)
        served.process.terminate()
        until(lambda: refuses_connections(served.port))
        assert not reply.done()
        assert reply.result()["outcome"] == "added"
        assert served.process.wait(30) == 0


@pytest.mark.skipif(sys.platform != "linux", reason="It finds the workers in /proc.")
def test_a_worker_is_replaced_and_none_outlives_its_parent(space, root, store):
    with serving(root, store, "--workers", "2") as served:

        def workers():
            found = subprocess.run(["pgrep", "-P", str(served.process.pid)], capture_output=True)
            return pids if len(pids := set(map(int, found.stdout.split()))) == 2 else None

        def has_ended(pid):
            with suppress(FileNotFoundError, ProcessLookupError):
                return ") Z " in Path(f"/proc/{pid}/stat").read_text()
            return True

        os.kill(first := min(until(workers)), signal.SIGKILL)
        now = until(lambda: (pids := workers()) and first not in pids and pids)
        assert served(None, "GET /healthz") == {"ok": True}
        served.process.kill()
        until(lambda: all(map(has_ended, now)))


@pytest.mark.skipif(not shutil.which("prlimit"), reason="It needs prlimit.")
@pytest.mark.parametrize(
    ("command", "path", "status"),
    [
        (["serve"], "/healthz", 200),
        (["mcp", "--http"], "/mcp", 401),
        (["ui", "--no-open"], "/", 401),
    ],
)
def test_silent_connections_use_up_nothing(space, root, store, command, path, status):
    with (
        serving(root, store, command=command, before=["prlimit", "--nofile=256"]) as served,
        ExitStack() as stack,
    ):
        for number in range(600):
            silent = stack.enter_context(socket.create_connection(("127.0.0.1", served.port)))
            silent.send(b"GET / HT" if number % 2 else b"")
        assert served.send(None, f"GET {path}").status_code == status
        assert "Too many open files" not in served.log() and len(served.log().splitlines()) <= 3


IMPATIENT = """
import asyncio, sys
from spacekit import listener

listener.HEAD_SECONDS = listener.BODY_SECONDS = listener.IDLE_SECONDS = 0.5

async def app(scope, receive, send):
    if scope["type"] == "http":
        while (await receive()).get("more_body"):
            pass
        await asyncio.sleep(1.5 if scope["path"] == "/slow" else 0)
        body = b"x" * (50_000_000 if scope["path"] == "/large" else 1)
        headers = [(b"content-length", str(len(body)).encode())]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": body})

listener.serve(app, "127.0.0.1", 0, lambda url: print(url.rpartition(":")[2], flush=True))
"""


@pytest.mark.slow
def test_a_slow_client_is_dropped_and_a_slow_answer_is_not():
    def received(request, drip=b"", pause=0):
        """How many bytes come before the server closes. It never does if the limit is lacking."""
        with socket.create_connection(("127.0.0.1", port), timeout=60) as client:
            client.sendall(request)
            closed, size = threading.Event(), 0

            def keep_dripping():
                with suppress(OSError):
                    while not closed.wait(0.1):
                        client.send(drip)

            threading.Thread(target=keep_dripping, daemon=True).start()
            time.sleep(pause)
            with suppress(ConnectionError):
                while chunk := client.recv(2**20):
                    size += len(chunk)
            closed.set()
            return size

    with subprocess.Popen([sys.executable, "-c", IMPATIENT], stdout=subprocess.PIPE) as server:
        try:
            port = json.loads(server.stdout.readline())
            assert received(b"") == 0
            assert received(b"GET / HTTP/1.1\r\nHost: x\r\nA: ", b"a") == 0
            assert (
                received(b"POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 9999\r\n\r\n", b"a") == 0
            )
            assert received(b"GET / HTTP/1.1\r\nHost: x\r\n\r\nGET /", b"a") > 0
            assert received(b"GET /slow HTTP/1.1\r\nHost: x\r\n\r\n") > 0
            assert received(b"GET /large HTTP/1.1\r\nHost: x\r\n\r\n") > 50_000_000
            assert received(b"GET /large HTTP/1.1\r\nHost: x\r\n\r\n", pause=4) < 50_000_000
        finally:
            server.kill()
