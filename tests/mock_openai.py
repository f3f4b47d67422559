"""A server on loopback that gives scripted replies, as OpenAI's Chat Completions API does."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Call(NamedTuple):
    name: str
    arguments: dict


class Failure(NamedTuple):
    status: int
    message: str


class Refusal(NamedTuple):
    text: str


class MockOpenAI(ThreadingHTTPServer):
    """Each request takes the next of `replies`: a text, a `Call`, a `Failure`, or a list of
    texts, calls and `threading.Event`s to wait for; or a function that makes one of those from the
    request. After the last, the reply is `Done.`"""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.replies, self.requests = [], []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *details):
        self.shutdown()
        self.server_close()

    def said(self, role, request=-1):
        """The contents of one request's messages in a role."""
        return [m["content"] for m in self.requests[request]["messages"] if m["role"] == role]

    def data(self, request=-1):
        """What `learn` or `compact` gave the model in one request."""
        [text] = self.said("user", request)
        return json.loads(text)


def answer(**fields):
    """A reply to `learn` or `compact`."""
    return Call("answer", fields)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        assert self.path == "/v1/chat/completions"
        self.server.requests.append(
            json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        )
        reply = self.server.replies.pop(0) if self.server.replies else "Done."
        if callable(reply):
            reply = reply(self.server.requests[-1])
        if isinstance(reply, Failure):
            self.begin(reply.status, "application/json")
            self.wfile.write(json.dumps({"error": {"message": reply.message}}).encode())
            return
        pieces = reply if isinstance(reply, list) else [reply]
        if self.server.requests[-1].get("stream"):
            self.stream(pieces)
        else:
            with suppress(ConnectionError):  # The client has stopped waiting.
                self.send_whole(pieces)

    def send_whole(self, pieces):
        text, calls, refusal = "", [], None
        for piece in pieces:
            if isinstance(piece, Refusal):
                refusal = piece.text
            elif isinstance(piece, Call):
                function = {"name": piece.name, "arguments": json.dumps(piece.arguments)}
                calls.append({"id": f"call_{len(calls)}", "type": "function", "function": function})
            elif isinstance(piece, str):
                text += piece
            else:
                piece.wait(60)
        message = {"role": "assistant", "content": text or None, "tool_calls": calls or None}
        choice = {"index": 0, "message": message | {"refusal": refusal}, "finish_reason": "stop"}
        usage = {"prompt_tokens": 100, "completion_tokens": 7, "total_tokens": 107}
        head = {"id": "1", "object": "chat.completion", "created": 1, "model": "mock"}
        self.begin(200, "application/json")
        self.wfile.write(json.dumps({**head, "choices": [choice], "usage": usage}).encode())

    def stream(self, pieces):
        self.begin(200, "text/event-stream")
        for index, piece in enumerate(pieces):
            if isinstance(piece, Call):
                function = {"name": piece.name, "arguments": json.dumps(piece.arguments)}
                call = {"id": f"call_{len(self.server.requests)}_{index}", "function": function}
                self.chunk({"tool_calls": [{"index": index, "type": "function", **call}]})
            elif isinstance(piece, str):
                self.chunk({"content": piece})
            else:
                piece.wait(60)
        self.chunk({}, "tool_calls" if any(isinstance(p, Call) for p in pieces) else "stop")
        self.wfile.write(b"data: [DONE]\n\n")

    def begin(self, status, kind):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.end_headers()

    def chunk(self, delta, finish=None):
        choice = {"index": 0, "delta": {"role": "assistant", **delta}, "finish_reason": finish}
        head = {"id": "1", "object": "chat.completion.chunk", "created": 1, "model": "mock"}
        self.wfile.write(f"data: {json.dumps({**head, 'choices': [choice]})}\n\n".encode())

    def log_message(self, *details):
        """Requests are kept in `requests`, not printed."""
