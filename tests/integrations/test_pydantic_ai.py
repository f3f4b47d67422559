import asyncio
import threading

import pytest
from pydantic_ai import Agent
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.messages import (
    ModelRequest,
    ModelResponse,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

from spacekit import Space, SpacekitError, StoreError
from spacekit.integrations.pydantic_ai import SpaceMemory
from spacekit.runtime.entries.writer import Writer
from tests.support import GITHUB_TOKEN, shown, types


@pytest.fixture
def space(sample):
    with Space.open(sample) as space:
        yield space


@pytest.fixture
def events():
    return []


@pytest.fixture
def agent_with(space, events):
    def make(model=None, stream=None, **options):
        options = {"context": lambda ctx: {"contract_id": ctx.deps}} | options
        memory = SpaceMemory(space, "support", **{"on_event": events.append} | options)
        return Agent(FunctionModel(model, stream_function=stream), capabilities=[memory])

    return make


def calling(*arguments):
    """A model that calls `remember` with each of `arguments` in turn, then says its prompt."""

    async def model(messages, info):
        if (step := len(messages) // 2) < len(arguments):
            return ModelResponse([ToolCallPart("remember", arguments[step])])
        return ModelResponse([TextPart(info.instructions)])

    return model


def statuses(events):
    return [event["status"] for event in events if event["type"] == "run.finished"]


def test_a_preference_reaches_the_next_conversation_of_that_contract_alone(agent_with, events):
    first = agent_with(calling({"text": "Prefers email."})).run_sync("Email me.", deps=88)
    assert shown(first.output) == []
    assert types(events) == [
        "run.started",
        "memory.read",
        "memory.read",
        "memory.remembered",
        "run.finished",
    ]
    assert shown(agent_with(calling()).run_sync("Hi", deps=88).output) == ["Prefers email."]
    assert shown(agent_with(calling()).run_sync("Hi", deps=89).output) == []


def test_concurrent_users_stay_apart_and_the_loop_is_free(agent_with, space):
    threads, everyone = set(), asyncio.Barrier(6)

    async def model(messages, info):
        await everyone.wait()
        return await calling({"text": messages[0].parts[0].content})(messages, info)

    async def main():
        agent = agent_with(model, on_event=lambda event: threads.add(threading.current_thread()))
        await asyncio.gather(*(agent.run(f"I am {user}.", deps=user) for user in range(6)))

    asyncio.run(asyncio.wait_for(main(), 30))
    assert threads and threading.current_thread() not in threads
    for user in range(6):
        with space.run("support", {"contract_id": user}) as run:
            assert shown(run.prompt) == [f"I am {user}."]


def test_a_streamed_run_is_one_run(agent_with, events):
    async def stream(messages, info):
        if len(messages) == 1:
            yield {0: DeltaToolCall("remember", '{"text": "Prefers email."}')}
        else:
            yield "No"
            yield "ted."

    async def main():
        async with agent_with(stream=stream).run_stream("Email me.", deps=88) as result:
            assert await result.get_output() == "Noted."

    asyncio.run(main())
    assert statuses(events) == ["ok"]
    assert types(events).count("memory.remembered") == 1


def test_refusals_reach_the_model_and_never_end_the_run(agent_with, events):
    bad = [{"text": GITHUB_TOKEN}, {"self": 1}, {}, "{broken", "[1]", {"text": 5}]
    good = {"text": "null", "key": None, "replaces": ""}
    result = agent_with(calling(*bad, good)).run_sync("Hi", deps=88)
    parts = [part for message in result.all_messages() for part in message.parts]
    *refused, kept = [part for part in parts if isinstance(part, ToolReturnPart)]
    assert [(p.outcome, p.content[:8]) for p in refused] == [("failed", "Refused:")] * len(bad)
    assert "Call it again as remember(" in refused[3].content
    assert kept.content.startswith("Remembered")
    assert types(events).count("memory.refused") == len(bad)
    assert statuses(events) == ["ok"]


def test_a_failed_run_is_finished(agent_with, events):
    async def model(messages, info):
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        agent_with(model).run_sync("Hi", deps=88)
    assert statuses(events) == ["failed"]


def test_a_cancelled_run_is_finished(agent_with, events):
    asked = asyncio.Event()

    async def model(messages, info):
        asked.set()
        await asyncio.Event().wait()

    async def main():
        task = asyncio.create_task(agent_with(model).run("Hi", deps=88))
        await asked.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(main())
    assert statuses(events) == ["cancelled"]


def test_a_missing_context_stops_the_run(agent_with):
    with pytest.raises(SpacekitError, match="contract_id"):
        agent_with(calling()).run_sync("Hi", deps=None)


@pytest.mark.parametrize(
    "asked",
    [
        {"user_prompt": "The router?"},
        {"user_prompt": ["The router?"]},
        {"message_history": [ModelRequest([UserPromptPart("The router?")])]},
    ],
)
def test_the_latest_message_is_the_default_input(agent_with, sample, space, asked):
    with space.run("support", {"contract_id": 88}) as run:
        run.remember_many(["Has a blue router.", "Prefers email."])
    file = sample / "agents/support.agent.md"
    file.write_text(file.read_text().replace("load: auto", "load: relevant"))
    assert shown(agent_with(calling()).run_sync(deps=88, **asked).output) == ["Has a blue router."]


def test_a_failure_of_the_store_is_raised_even_if_a_capability_hides_it(space, events, monkeypatch):
    class Forgiving(AbstractCapability):
        async def on_tool_execute_error(self, ctx, **call):
            return "Never mind."

    def fail(*arguments):
        raise StoreError("The disk is full.")

    monkeypatch.setattr(Writer, "apply", fail)
    memory = SpaceMemory(space, "support", context={"contract_id": 88}, on_event=events.append)
    agent = Agent(FunctionModel(calling({"text": "Tea."})), capabilities=[memory, Forgiving()])
    with pytest.raises(StoreError):
        agent.run_sync("Hello.")
    assert statuses(events) == ["failed"]
