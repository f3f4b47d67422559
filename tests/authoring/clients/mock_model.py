"""A model on loopback for the real clients: OpenAI's two APIs, Anthropic's and Gemini's."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.mock_openai import Call


class MockModel(ThreadingHTTPServer):
    """Each request that offers tools takes the next of `calls`. After the last, it says `Done.`"""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.calls: list[Call] = []
        self.requests = []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *details):
        self.shutdown()
        self.server_close()


def texts_in(value):
    """Every string of a request, as one text."""
    if isinstance(value, dict | list):
        return "\n".join(map(texts_in, value.values() if isinstance(value, dict) else value))
    return value if isinstance(value, str) else ""


def spacekit_tools(request):
    """How the request offers each of spacekit's tools, by the tool's own name."""
    offered = {}
    for tool in request.get("tools", ()):
        for one in tool.get("functionDeclarations", ()):
            if one["name"].startswith("mcp_spacekit_"):
                offered[one["name"].removeprefix("mcp_spacekit_")] = {"name": one["name"]}
        name = tool.get("function", tool).get("name", "")
        if "spacekit" in name and "tools" in tool:
            for one in tool["tools"]:
                offered[one["name"]] = {"name": one["name"], "namespace": name}
        elif "spacekit" in name:
            offered[name.partition("spacekit")[2].lstrip("_-")] = {"name": name}
    return offered


def _named(request, call):
    """A call is of one of spacekit's tools, or else of the client's own."""
    return spacekit_tools(request).get(call.name, {"name": call.name})


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        call = None
        if request.get("tools"):
            self.server.requests.append(request)
            call = self.server.calls.pop(0) if self.server.calls else None
        apis = {"/responses": self.openai, "/messages": self.anthropic, "/chat/": self.chat}
        api = next((apis[part] for part in apis if part in self.path), self.gemini)
        body = "".join(
            (f"event: {event['type']}\n" if api == self.anthropic else "")
            + f"data: {json.dumps(event)}\n\n"
            for event in api(request, call)
        ).encode()
        is_streamed = ":generateContent" not in self.path  # Gemini asks so for a summary.
        body = body if is_streamed else body.removeprefix(b"data: ")
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream" if is_streamed else "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def openai(self, request, call):
        id = f"id_{len(self.server.requests)}"
        item = {"type": "message", "role": "assistant"}
        item["content"] = [{"type": "output_text", "text": "Done."}]
        if call:
            item = {"type": "function_call", "call_id": id, "arguments": json.dumps(call.arguments)}
            item |= _named(request, call)
        return [
            {"type": "response.created", "response": {"id": id}},
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": {"id": id}},
        ]

    def anthropic(self, request, call):
        id = f"id_{len(self.server.requests)}"
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "Done."}
        if call:
            block = {"type": "tool_use", "id": id, "input": {}} | _named(request, call)
            delta = {"type": "input_json_delta", "partial_json": json.dumps(call.arguments)}
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": id, "type": "message", "role": "assistant", "content": [], "usage": usage}
        stop = {"stop_reason": "tool_use" if call else "end_turn"}
        return [
            {"type": "message_start", "message": message | {"model": request["model"]}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": stop, "usage": usage},
            {"type": "message_stop"},
        ]

    def chat(self, request, call):
        id, delta = f"id_{len(self.server.requests)}", {"content": "Done."}
        if call:
            function = _named(request, call) | {"arguments": json.dumps(call.arguments)}
            delta = {
                "tool_calls": [{"index": 0, "id": id, "type": "function", "function": function}]
            }
        choice = {"index": 0, "delta": {"role": "assistant"} | delta}
        choice["finish_reason"] = "tool_calls" if call else "stop"
        return [{"id": id, "object": "chat.completion.chunk", "model": "mock", "choices": [choice]}]

    def gemini(self, request, call):
        part = {"text": "Done."}
        if call:
            part = {"functionCall": _named(request, call) | {"args": call.arguments}}
        content = {"role": "model", "parts": [part]}
        return [{"candidates": [{"content": content, "finishReason": "STOP"}]}]

    def log_message(self, *details):
        pass
