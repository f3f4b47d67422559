"""When the default model is not needed, and when it cannot be had. The hub here is a local mock."""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from spacekit import SpacekitError
from tests.support import cli, cli_json, notes_space, shown, with_options, write_files

NOTICE = "Search goes by keyword alone"


class Hub(BaseHTTPRequestHandler):
    """It fails each request, once it is let go."""

    def do_HEAD(self):
        self.server.requests += 1
        self.server.let_go.wait()
        self.send_error(503)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.requests, server.let_go = 0, threading.Event()
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.delenv("HF_HUB_OFFLINE")
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        yield server
        server.let_go.set()
        server.shutdown()


def in_new_process(root, code):
    start = "import json, sys\nfrom spacekit import Space\nspace = Space.open('.')\n"
    command = [sys.executable, "-c", start + code]
    done = subprocess.run(command, cwd=root, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout), done.stderr


def test_plain_work_does_not_even_import_a_model(root):
    cases = {"agents/a.tests.yaml": "- {name: seed, prompt: {has: [Seed.]}}\n"}
    code = """
for session in None, "s", "s":
    with space.run("a", inputs={"question": "Tea?"}, session=session) as run:
        run.remember("Likes tea.", pin=True), run.remember("Likes jam.")
assert space.validate() == [] and space.test().cases and space.pack("../out.zip")
print(json.dumps([*sys.modules.keys() & {"numpy", "onnxruntime", "huggingface_hub"}]))
"""
    assert in_new_process(write_files(root, notes_space() | cases), code)[0] == []


@pytest.mark.slow
def test_reads_go_on_by_keyword_and_the_network_is_tried_once(root, hub):
    hub.let_go.set()
    code = """
space.check()
space.run("a").remember_many(["Likes tea.", *(f"Note {n}." for n in range(9))])
with space.run("a", inputs={"question": "tea"}) as run:
    hits, reply = run.recall("tea"), run.call("recall", {"query": "tea"})
print(json.dumps([run.prompt, hits[0].text, reply, run.warnings, run.events]))
"""
    write_files(root, notes_space(agent=with_options("budget: 300")))
    (prompt, hit, reply, warnings, [started, read, recalled, *_]), log = in_new_process(root, code)
    assert hit == "Likes tea." in shown(prompt) and "by keyword" in reply
    assert read["mode"] == recalled["mode"] == "keyword"
    for said in warnings[-1], started["warnings"][-1], recalled["notice"], log:
        assert NOTICE in said
    assert hub.requests == 1


@pytest.mark.slow
def test_a_models_remember_and_a_hook_wait_for_no_download(root, hub):
    code = """
with space.run("a") as run:
    replies = [run.call("remember", {"text": f"Lives in {city}."}) for city in ("Bonn", "Oslo")]
print(json.dumps([replies[1], run.warnings]))
"""
    (reply, [warning]), _ = in_new_process(write_files(root, notes_space()), code)
    assert shown(reply) == ["Lives in Bonn."] and "not downloaded yet" in warning
    event = {"hook_event_name": "UserPromptSubmit", "session_id": "s", "prompt": "Is Oslo far?"}
    done = cli("hook", "a", "--client", "claude", cwd=root, stdin=json.dumps(event))
    assert "Lives in Oslo." in done.stdout


@pytest.mark.slow
def test_a_mode_or_a_model_that_is_named_fails(root):
    write_files(root, notes_space())
    [warning] = cli_json("recall", "a", "seed", cwd=root)["warnings"]
    assert NOTICE in warning
    assert "Cannot load" in cli("recall", "a", "seed", "--mode=hybrid", cwd=root, code=1).stderr
    named = {"SPACEKIT_EMBEDDER": os.devnull}
    assert "Cannot load" in cli("recall", "a", "seed", cwd=root, env=named, code=1).stderr
    (root / "facts.jsonl").write_text('{"text": "Tea."}\n')
    assert NOTICE in cli("remember", "a", "--from", "facts.jsonl", cwd=root).stderr
    write_files(root, notes_space(agent=with_options("mode: hybrid")))
    (root / "facts.jsonl").write_text('{"text": "Jam."}\n')
    assert "Cannot load" in cli("remember", "a", "--from", "facts.jsonl", cwd=root, code=1).stderr
    assert "Jam." not in cli("store", "list", cwd=root).stdout


def test_a_failing_embedder_does_not_fail_a_write_that_is_done(open_space):
    class Down:
        name = "down"

        def embed(self, texts):
            raise SpacekitError("The service is down.")

    with open_space(notes_space(), embedder=Down()).run("a") as run:
        run.remember("Lives in Bonn.")
        reply = run.call("remember", {"text": "Lives in Oslo."})
        assert not reply.refused and shown(reply) == ["Lives in Bonn."]
        assert NOTICE in run.warnings[0] == run.events[-1]["notice"]
