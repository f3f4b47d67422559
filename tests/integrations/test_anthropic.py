"""What the Anthropic SDK's real tool runner does with a failure. Its server is a mock."""

import asyncio
import json

import anthropic
import httpx2
import pytest

from spacekit import Space, SpacekitError
from spacekit.core.errors import StoreError
from spacekit.integrations.anthropic import AsyncMemoryTool, MemoryTool
from spacekit.runtime.entries.writer import Writer
from tests.support import notes_space, write_files

AGENT = "---\nmemory: {read: notes, write: notes, tools: [files]}\n---\n"
CREATE = {"command": "create", "path": "/memories/a.md", "file_text": "Prefers email."}
WHERE = "/srv/private/store.db"


class Api:
    """A Messages API whose model creates a file, and then answers."""

    def __init__(self):
        self.results = []

    def options(self, client):
        transport = httpx2.MockTransport(self.reply)
        return {"api_key": "none", "http_client": client(transport=transport)}

    def reply(self, request):
        said = json.loads(request.content)["messages"][-1]["content"]
        reply = {"id": "m", "type": "message", "role": "assistant", "model": "mock"}
        reply["usage"] = {"input_tokens": 1, "output_tokens": 1}
        if said == "Hello.":
            call = {"type": "tool_use", "id": "t", "name": "memory", "input": CREATE}
            reply |= {"content": [call], "stop_reason": "tool_use"}
        else:
            self.results += said
            reply |= {"content": [{"type": "text", "text": "Done."}], "stop_reason": "end_turn"}
        return httpx2.Response(200, json=reply)


def runner(client, tool):
    messages = [{"role": "user", "content": "Hello."}]
    return client.beta.messages.tool_runner(
        model="mock", max_tokens=100, thread=False, tools=[tool], messages=messages
    )


def talk(space, api, events):
    client = anthropic.Anthropic(**api.options(httpx2.Client))
    with space.run("a", on_event=events.append) as run, client:
        runner(client, MemoryTool(run)).until_done()


def talk_async(space, api, events):
    async def main():
        client = anthropic.AsyncAnthropic(**api.options(httpx2.AsyncClient))
        async with space.arun("a", on_event=events.append) as run, client:
            await runner(client, AsyncMemoryTool(run)).until_done()

    asyncio.run(main())


@pytest.fixture
def space(root):
    with Space.open(write_files(root, notes_space(agent=AGENT))) as space:
        yield space


@pytest.fixture(params=[StoreError, SpacekitError])
def failure(request, monkeypatch):
    def fail(*arguments, **options):
        raise error

    error = request.param(f"Cannot write {WHERE}.", "Free some space.")
    monkeypatch.setattr(Writer, "apply", fail)
    return error


@pytest.mark.parametrize("converse", [talk, talk_async])
def test_a_failure_reaches_the_caller_and_not_the_model(space, failure, converse):
    api, events = Api(), []
    with pytest.raises(SpacekitError) as raised:
        converse(space, api, events)
    assert raised.value is failure
    [result] = api.results
    assert result["is_error"] and "unavailable" in result["content"] and WHERE not in str(result)
    assert events[-1]["status"] == "failed"


def test_a_direct_call_raises_the_failure(space, failure):
    with pytest.raises(type(failure), match=f"{WHERE}. Free some"), space.run("a") as run:
        MemoryTool(run).call(CREATE)
    assert run.events[-1]["status"] == "failed"


def test_a_call_after_the_run_has_finished_is_logged(space, caplog):
    api = Api()
    with space.run("a") as run:
        tool = MemoryTool(run)
    with anthropic.Anthropic(**api.options(httpx2.Client)) as client:
        runner(client, tool).until_done()
    assert "has finished" in caplog.text and run.id not in str(api.results)
