"""A model's files come whole from a hub, which here is a mock on loopback."""

import hashlib
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from huggingface_hub import constants, hf_hub_download

from spacekit import SpacekitError
from spacekit.search.onnx.embedder import DEFAULT_MODEL, OnnxEmbedder
from tests.search.tiny_models import as_bytes, counts, embedding_model, saved

pytestmark = pytest.mark.server

MODEL, POOLING = "tests/tiny", "1_Pooling/config.json"
CLS_MODEL = embedding_model() | {POOLING: {"pooling_mode": "cls"}}


class Hub(ThreadingHTTPServer):
    """Serves the last published files under any model's name. `failures` has a status by file."""

    def __init__(self, is_mirror):
        super().__init__(("127.0.0.1", 0), Handler)
        self.is_mirror, self.commits, self.failures, self.requests = is_mirror, {}, {}, []

    def publish(self, files):
        self.main = f"{len(self.commits):040x}"
        self.commits[self.main] = as_bytes(files)


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        hub = self.server
        revision, _, name = self.path.partition("/resolve/")[2].partition("/")
        hub.requests.append(name)
        commit = hub.main if revision == "main" else revision
        content = hub.commits.get(commit, {}).get(name, b"")
        status = hub.failures.get(name, 200 if content else 404)
        self.send_response(status)
        if status == 200:
            self.send_header("X-Repo-Commit", commit)
            self.send_header("ETag", hashlib.sha256(content).hexdigest())
        elif name not in hub.failures and not hub.is_mirror:
            self.send_header("X-Repo-Commit", commit)
            self.send_header("X-Error-Code", "EntryNotFound")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        return content

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *details):
        pass


@pytest.fixture(params=["hub", "mirror"])
def hub(request, tmp_path, monkeypatch):
    """A mirror differs in that its 404 has none of the hub's headers."""
    with Hub(request.param == "mirror") as hub:
        url = f"http://127.0.0.1:{hub.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(time, "sleep", lambda seconds: None)  # The client waits to retry.
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        yield hub
        hub.shutdown()


def pools_by_first_token(embedder):
    return counts(embedder.embed(["a"])[0]) == {"[CLS]": 1}


def cache_the_two_main_files(model):
    for name in ("tokenizer.json", "model.onnx"):
        hf_hub_download(model, name)


def test_a_model_is_asked_for_once_and_named_like_its_folder(hub, tmp_path):
    hub.publish(CLS_MODEL)
    assert pools_by_first_token(OnnxEmbedder(MODEL))
    hub.requests.clear()
    assert OnnxEmbedder(MODEL).name == OnnxEmbedder(saved(tmp_path / "copy", CLS_MODEL)).name
    assert hub.requests == []


@pytest.mark.parametrize("status", [403, 503])
@pytest.mark.parametrize("name", [POOLING, "modules.json", "onnx/model.onnx"])
def test_an_error_is_not_taken_for_absence(hub, name, status):
    hub.publish(CLS_MODEL)
    hub.failures[name] = status
    embedder = OnnxEmbedder(MODEL)
    for _ in range(2):
        with pytest.raises(SpacekitError, match=f"{name} is not in the cache.*{status}"):
            embedder.embed(["a"])
    hub.failures.clear()
    assert pools_by_first_token(embedder)


def test_a_server_that_finds_nothing_at_all_is_not_believed(hub):
    hub.publish(CLS_MODEL)
    cache_the_two_main_files(MODEL)
    hub.failures = dict.fromkeys(CLS_MODEL, 404)
    with pytest.raises(SpacekitError, match="is not in the cache"):
        OnnxEmbedder(MODEL).embed(["a"])
    hub.failures.clear()
    assert pools_by_first_token(OnnxEmbedder(MODEL))


def test_a_half_filled_cache_is_refused_offline_and_completed_from_its_own_commit(hub, monkeypatch):
    hub.publish(CLS_MODEL)
    cache_the_two_main_files(MODEL)
    hub.publish(embedding_model())
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(SpacekitError, match="Try again while you are online"):
        OnnxEmbedder(MODEL).embed(["a"])
    for offline in (False, True):
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", offline)
        assert pools_by_first_token(OnnxEmbedder(MODEL))


def test_the_default_model_needs_only_its_two_files(hub):
    hub.publish(embedding_model())
    cache_the_two_main_files(DEFAULT_MODEL)
    hub.requests.clear()
    assert OnnxEmbedder().name and hub.requests == []


def test_a_model_that_gains_an_onnx_form_loads_from_then_on(hub):
    hub.publish({"tokenizer.json": CLS_MODEL["tokenizer.json"]})
    with pytest.raises(SpacekitError, match=r"It has no onnx/model\.onnx or model\.onnx"):
        OnnxEmbedder(MODEL).embed(["a"])
    hub.publish(CLS_MODEL)
    assert pools_by_first_token(OnnxEmbedder(MODEL))


@pytest.mark.parametrize("data", ["model.onnx_data", "weights.bin"])
def test_external_data_is_fetched_even_after_a_failure(hub, data):
    files = embedding_model(data)
    hub.publish({(n if n == "tokenizer.json" else f"onnx/{n}"): c for n, c in files.items()})
    hub.failures[f"onnx/{data}"] = 403
    with pytest.raises(SpacekitError, match=f"onnx/{data} is not in the cache"):
        OnnxEmbedder(MODEL).embed(["a"])
    hub.failures.clear()
    assert counts(OnnxEmbedder(MODEL).embed(["a"])[0])["a"] == 2


def test_external_data_loads_from_a_cache_that_shares_large_files(hub, tmp_path):
    hub.publish(embedding_model("model.onnx_data"))
    blob = Path(hf_hub_download(MODEL, "model.onnx_data")).resolve()
    blob.symlink_to(blob.rename(tmp_path / "cache" / "shared"))
    assert counts(OnnxEmbedder(MODEL).embed(["a"])[0])["a"] == 2


def test_external_data_must_be_in_the_models_folder(tmp_path):
    with pytest.raises(SpacekitError, match="outside its folder"):
        OnnxEmbedder(saved(tmp_path / "model", embedding_model("../data"))).embed(["a"])
    saved(tmp_path, embedding_model("data")).joinpath("data").unlink()
    with pytest.raises(SpacekitError, match="It has no data"):
        OnnxEmbedder(tmp_path).embed(["a"])
