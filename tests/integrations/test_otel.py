import asyncio

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from spacekit.integrations.otel import SpanListener
from tests.support import notes_space


@pytest.mark.parametrize("include_text", [False, True])
def test_events_become_spans_under_the_callers_span(open_space, include_text):
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    space = open_space(notes_space("scope: user"))

    async def main():
        listener = SpanListener(provider, include_text=include_text)
        with provider.get_tracer("app").start_as_current_span("request"):
            async with space.arun("a", {"user": "zqu1"}, session="zqu2", on_event=listener) as run:
                entry = (await run.remember("zqu3", key="zqu4")).entry
                await run.recall("zqu3 zqu5")
                await run.forget(entry.id)
                await run.call("zqu", {})
        return entry

    entry = asyncio.run(main())
    *spans, request = exporter.get_finished_spans()
    assert {span.parent.span_id for span in spans} == {request.context.span_id}
    _, read, written, recalled, forgotten, refused, _ = spans
    names = [
        span.attributes["gen_ai.operation.name"] for span in (read, written, recalled, forgotten)
    ]
    assert names == ["search_memory", "upsert_memory", "search_memory", "delete_memory"]
    assert written.attributes["gen_ai.memory.store.id"] == "notes"
    assert written.attributes["gen_ai.memory.record.id"] == entry.id
    assert recalled.attributes["gen_ai.memory.record.count"] == 1
    assert not refused.status.is_ok
    exported = "".join(span.to_json() for span in spans)
    assert [f"zqu{end}" in exported for end in ("1", "2", "3", "4", "5", "'")] == [include_text] * 6
