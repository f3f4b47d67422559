"""Events as OpenTelemetry spans, named by the GenAI conventions for memory operations."""

import json
from importlib.metadata import version
from typing import Any

from spacekit import Event
from spacekit.core.errors import needs_extra
from spacekit.runtime.tracing import events
from spacekit.runtime.tracing.redaction import without_user_text
from spacekit.runtime.tracing.timeline import is_failure

with needs_extra("otel", "OpenTelemetry"):
    from opentelemetry import trace

_OPERATIONS = {
    events.MemoryRead.type: "search_memory",
    events.MemoryReadFailed.type: "search_memory",
    events.MemoryRecalled.type: "search_memory",
    events.MemoryRemembered.type: "upsert_memory",
    events.MemoryForgotten.type: "delete_memory",
}
_OWN_ATTRIBUTES = ("type", "run", "instance", "outcome", "omitted", "status", "key")


class SpanListener:
    """Pass it as `on_event`. Each event becomes a span under the caller's current span.

    Users' text (entries, keys, queries, reasons, the context and the session id) is left out
    unless `include_text` is set.
    """

    def __init__(
        self, tracer_provider: trace.TracerProvider | None = None, *, include_text: bool = False
    ) -> None:
        self._tracer = trace.get_tracer("spacekit", version("spacekit-memory"), tracer_provider)
        self._include_text = include_text

    def __call__(self, event: Event) -> None:
        if not self._include_text:
            event = without_user_text(event["type"], event)
        attributes = _attributes(event)
        span = self._tracer.start_span(
            _OPERATIONS.get(event["type"], f"spacekit.{event['type']}"),
            attributes={name: value for name, value in attributes.items() if value is not None},
        )
        if is_failure(event):
            span.set_attribute("error.type", event["type"])
            span.set_status(trace.StatusCode.ERROR, event.get("reason"))
        span.end()


def _attributes(event: Event) -> dict[str, Any]:
    record = {"id": event.get("entry"), "content": event.get("text")}
    count = len(event["hits"]) if "hits" in event else 1 if "entry" in event else event.get("shown")
    return {
        "gen_ai.operation.name": _OPERATIONS.get(event["type"]),
        "gen_ai.agent.name": event["agent"],
        "gen_ai.memory.store.id": event.get("memory"),
        "gen_ai.memory.record.id": event.get("entry"),
        "gen_ai.memory.record.count": count,
        **{f"spacekit.{name}": event.get(name) for name in _OWN_ATTRIBUTES},
        "gen_ai.conversation.id": event.get("session"),
        "gen_ai.memory.query.text": event.get("query"),
        "gen_ai.memory.records": json.dumps([record]) if event.get("text") else None,
        **{f"spacekit.context.{key}": value for key, value in event.get("context", {}).items()},
    }
