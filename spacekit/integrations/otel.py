"""Events as OpenTelemetry spans, named by the GenAI conventions for memory operations."""

import json
from importlib.metadata import version
from typing import Any

from spacekit import Event
from spacekit.errors import needs_extra
from spacekit.runtime.tracing.timeline import is_failure

with needs_extra("otel", "OpenTelemetry"):
    from opentelemetry import trace

_OPERATIONS = {
    "memory.read": "search_memory",
    "memory.read_failed": "search_memory",
    "memory.recalled": "search_memory",
    "memory.remembered": "upsert_memory",
    "memory.forgotten": "delete_memory",
}
_PLAIN_FIELDS = ("type", "run", "instance", "outcome", "omitted", "status")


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
        attributes = _attributes(event) | (_text(event) if self._include_text else {})
        span = self._tracer.start_span(
            _OPERATIONS.get(event["type"], f"spacekit.{event['type']}"),
            attributes={name: value for name, value in attributes.items() if value is not None},
        )
        if is_failure(event):
            span.set_attribute("error.type", event["type"])
            span.set_status(
                trace.StatusCode.ERROR, event.get("reason") if self._include_text else None
            )
        span.end()


def _attributes(event: Event) -> dict[str, Any]:
    count = len(event["hits"]) if "hits" in event else 1 if "entry" in event else event.get("shown")
    return {
        "gen_ai.operation.name": _OPERATIONS.get(event["type"]),
        "gen_ai.agent.name": event["agent"],
        "gen_ai.memory.store.id": event.get("memory"),
        "gen_ai.memory.record.id": event.get("entry"),
        "gen_ai.memory.record.count": count,
        **{f"spacekit.{name}": event.get(name) for name in _PLAIN_FIELDS},
    }


def _text(event: Event) -> dict[str, Any]:
    record = {"id": event.get("entry"), "content": event.get("text")}
    return {
        "gen_ai.conversation.id": event.get("session"),
        "gen_ai.memory.query.text": event.get("query"),
        "gen_ai.memory.records": json.dumps([record]) if event.get("text") else None,
        "spacekit.key": event.get("key"),
        **{f"spacekit.context.{key}": value for key, value in event.get("context", {}).items()},
    }
