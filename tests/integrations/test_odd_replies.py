"""What `chat` does with a server that bends the protocol."""

import json

import pytest

from spacekit import Space
from spacekit.core.errors import ModelError
from spacekit.integrations.chat import Chat
from tests.mock_openai import Call, MockOpenAI


@pytest.fixture
def server(monkeypatch):
    """A reply of `raw:JSON` is sent as a chunk just as it stands."""
    server = MockOpenAI()
    usual = server.RequestHandlerClass.chunk

    def chunk(handler, delta, finish=None):
        if (text := delta.get("content", "")).startswith("raw:"):
            handler.wfile.write(f"data: {text[4:]}\n\n".encode())
        else:
            usual(handler, delta, finish)

    monkeypatch.setattr(server.RequestHandlerClass, "chunk", chunk)
    with server:
        yield server


@pytest.fixture(params=[None, "session"])
def chat(request, sample, server):
    options = {"base_url": server.url, "context": {"contract_id": 88}, "session": request.param}
    with Space.open(sample) as space, Chat(space, "support", model="mock", **options) as chat:
        yield chat


def said(chat):
    pieces = []
    chat.send("Hello", pieces.append)
    return "".join(pieces)


def test_a_character_that_is_cut_between_chunks_is_joined(chat, server):
    server.replies = [["Hi \ud83d", "\ude00", Call("recall", {})], ["\ude00 and \ud83d"]]
    assert said(chat) == "Hi 😀\ufffd and \ufffd"
    assert said(chat) == "Done."
    assert server.said("assistant") == ["Hi 😀", "\ufffd and \ufffd"]


@pytest.mark.parametrize("odd", [[1], "text", {"choices": 7}, {"choices": [{"delta": [1]}]}])
def test_a_chunk_of_the_wrong_shape_fails_only_its_turn(chat, server, odd):
    for before in ([], ["Some text."]):
        server.replies = [[*before, f"raw:{json.dumps(odd)}"]]
        with pytest.raises(ModelError, match="did not finish its reply"):
            said(chat)
    assert said(chat) == "Done."
