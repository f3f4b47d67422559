"""What a deployment relies on: probes, logs, idle connections, repeats and failovers."""

import http.client
import re
import resource
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from spacekit import Space, StoreError
from spacekit.store.drivers.postgres import POOL_SIZE
from tests.integrations.mcp.test_mcp import HELLO
from tests.postgres import Server, Standby
from tests.server.support import FILES, of, serving
from tests.server.test_processes import until
from tests.support import remember, texts, transaction, write_files

pytestmark = pytest.mark.server

ANN = {"tenant": "t1", "user": "ann"}


def health(served):
    return served.http.get("/healthz", headers={"Host": "pod-7.internal:8766"}).status_code


def test_a_probe_is_answered_while_every_request_waits_for_a_lock(served, tokens, space):
    def write(number):
        return served(tokens.agent, "POST /v1/remember", {"text": f"Fact {number}."})

    write(0)
    assert health(served) == 200
    with ThreadPoolExecutor(50) as threads:
        with transaction(space) as tx:
            tx.run(f"SELECT id FROM overlays{tx.for_update}")
            writes = [threads.submit(write, n) for n in range(max(50, POOL_SIZE))]
            until(lambda: health(served) == 503)
        assert all(one.result() for one in writes)
    until(lambda: health(served) == 200)


def test_a_probe_fails_once_the_open_bundle_is_overwritten(space, root, store, tmp_path):
    space.pack(bundle := tmp_path / "space.zip")
    whole = bundle.read_bytes()
    with serving(root, store, "--space", bundle) as served:
        for content, status in (whole, 200), (whole[::-1], 503), (whole, 200):
            bundle.write_bytes(content)
            assert health(served) == status


def test_each_request_is_one_line_without_a_users_words(served, tokens):
    kept = served(tokens.service, "POST /v1/remember", of("zqu") | {"text": "zqu"})
    served(tokens.own, "GET /v1/entries", context="user=zqu", text="zqu")
    served(tokens.service, "GET /v1/sessions/zqu/messages", context="user=zqu", status=404)
    served(None, "GET /zqu", status=404)
    served.http.headers["Accept"] = "application/json, text/event-stream"
    served(tokens.agent, "POST /mcp/", HELLO)
    call = {"name": "remember", "arguments": {"text": "zqu"}}
    reply = served(tokens.agent, "POST /mcp", HELLO | {"method": "tools/call", "params": call})

    def lines():
        return re.findall(r"^info: (.*) \d+ms run=(.*)", served.log(), re.MULTILINE)

    until(lambda: len(lines()) == 6)
    assert "zqu" not in served.log()
    assert lines() == [
        ("POST /v1/remember 200", kept["run"]),
        ("GET /v1/entries 200", "-"),
        ("GET /v1/sessions/{session:path}/messages 404", "-"),
        ("GET other 404", "-"),
        ("POST /mcp 200", "-"),
        ("POST /mcp 200", reply["result"]["structuredContent"]["run"]),
    ]


@pytest.mark.slow
def test_an_idle_connection_outlasts_the_time_for_headers(root, tmp_path):
    with serving(write_files(root, FILES), tmp_path / "store.db") as served:
        connection = http.client.HTTPConnection("127.0.0.1", served.port)
        refused = http.client.HTTPConnection("127.0.0.1", served.port)
        refused.request("POST", "/v1/prompt", headers={"Content-Length": "2"})
        assert b"unauthorized" in refused.getresponse().read()
        refused.send(b"{}")  # Its body comes after the reply.
        for pause, connections in (11, [connection]), (0, [connection, refused]):
            for one in connections:
                one.request("GET", "/healthz")
                assert one.getresponse().read() == b'{"ok":true}'
            time.sleep(pause)
        connection.close()
        refused.close()


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="It needs prlimit.")
def test_a_probe_fails_on_a_full_disk(root, tmp_path):
    with serving(write_files(root, FILES), tmp_path / "store.db") as served:
        assert health(served) == 200
        resource.prlimit(served.process.pid, resource.RLIMIT_FSIZE, (4096, 4096))
        assert health(served) == 503


@pytest.mark.parametrize("by", ["id", "key"])
def test_a_forget_can_be_sent_again_by_the_same_caller(served, tokens, by):
    kept = served(tokens.service, "POST /v1/remember", of("ann") | {"text": "Old.", "key": "k"})
    body = {by: kept["entry"][by]}
    first, again = (served(tokens.service, "POST /v1/forget", of("ann") | body) for _ in range(2))
    assert first["entry"] == again["entry"] == kept["entry"]
    served(tokens.service, "POST /v1/forget", of("bob") | body, 422)
    served(tokens.manage, f"POST /v1/runs/{first['run']}/undo")
    assert served(tokens.view, "GET /v1/entries")["entries"] == [kept["entry"]]


@pytest.mark.postgres
@pytest.mark.slow
def test_a_failover_to_a_real_standby(root):
    write_files(root, FILES)
    with Server() as primary:
        with Space.open(root, store := primary.new_store()) as space:
            token = space.tokens.create("a", ANN)
        with Standby(primary) as standby:
            # As a name that points at one of them: a new connection goes to the first that is up.
            hosts = f"127.0.0.1:{primary.port},127.0.0.1:{standby.port}"
            store = store.replace(f"127.0.0.1:{primary.port}", hosts)
            with serving(root, store) as served, Space.open(root, store) as space:
                served(token, "POST /v1/remember", {"text": "Before."})
                primary.stop()
                assert health(served) == 503
                served(token, "POST /v1/remember", {"text": "Refused."}, 503)
                with pytest.raises(StoreError, match="read-only"):
                    remember(space, "Refused.", context=ANN)
                space.store.entries()  # This leaves a connection to the standby in the pool.
                served(token, "GET /v1/sessions")
                primary.start()
                remember(space, "Back.", context=ANN)
                served(token, "POST /v1/remember", {"text": "Back too."})
                count = f"SELECT count(*) FROM {store.rpartition('=')[2]}.entries"
                until(lambda: standby.sql(count) == [(3,)])
                primary.stop()
                standby.sql("SELECT pg_promote()")
                served(token, "POST /v1/remember", {"text": "Promoted."})
                assert health(served) == 200
                assert texts(space.store.entries()) == [
                    "Promoted.",
                    "Back too.",
                    "Back.",
                    "Before.",
                ]
