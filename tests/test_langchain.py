import asyncio
import copy
import gc
import json
import threading

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, ModelRetryMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, SystemMessage
from langchain_core.messages.tool import tool_call
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt

from spacekit import Space, SpacekitError
from spacekit.errors import StoreError
from spacekit.integrations.langchain import SpaceMiddleware
from spacekit.runtime.run import Run
from tests.support import GITHUB_TOKEN, shown, types, write_files


class Model(BaseChatModel):
    """Makes the calls that the user's message lists as JSON, then answers with its prompt."""

    _llm_type = "scripted"
    failures: int = 0
    offered: list = []  # noqa: RUF012

    def bind_tools(self, tools, **options):
        self.offered = [tool.name for tool in tools]
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options):
        if self.failures:
            self.failures -= 1
            raise ConnectionError("The model is down.")
        reply = AIMessage(messages[0].content)
        if messages[-1].type == "human" and messages[-1].text.startswith("["):
            calls = enumerate(json.loads(messages[-1].text))
            reply.tool_calls = [tool_call(name=n, args=a, id=str(i)) for i, (n, a) in calls]
        return ChatResult(generations=[ChatGeneration(message=reply)])


def calling(*calls):
    return {"messages": json.dumps(calls)}


HELLO = {"messages": "Hello"}
REMEMBER = ("remember", {"text": "Prefers email."})
THREAD = {"configurable": {"thread_id": "t"}}


@pytest.fixture
def space(sample):
    with Space.open(sample) as space:
        yield space


@pytest.fixture
def events():
    return []


@pytest.fixture
def memory(space, events):
    return SpaceMiddleware(
        space, "support", context=lambda id: {"contract_id": id}, on_event=events.append
    )


@pytest.fixture(params=["sync", "async"])
def invoke(request):
    def invoke(agent, input, contract="88"):
        if request.param == "sync":
            return agent.invoke(input, THREAD, context=contract)
        return asyncio.run(agent.ainvoke(input, THREAD, context=contract))

    return invoke


def statuses(events):
    return [event["status"] for event in events if event["type"] == "run.finished"]


def test_a_preference_reaches_the_next_conversation_of_that_contract_only(memory, invoke, events):
    agent = create_agent(Model(), middleware=[memory])
    first = invoke(agent, calling(REMEMBER))
    assert list(first) == ["messages"]
    assert shown(first["messages"][-1].text) == []
    assert types(events).count("run.started") == 1
    assert shown(invoke(agent, HELLO)["messages"][-1].text) == ["Prefers email."]
    assert shown(invoke(agent, HELLO, "89")["messages"][-1].text) == []
    assert statuses(events) == ["ok"] * 3


@pytest.mark.parametrize(
    "own", ["Be brief.", SystemMessage([{"type": "text", "text": "Be brief."}])]
)
def test_own_instructions_and_tools_are_kept(memory, invoke, own):
    @tool
    def balance():
        """What is owed."""
        return "12 euros"

    model = Model()
    agent = create_agent(model, [balance], system_prompt=own, middleware=[memory])
    *_, result, answer = invoke(agent, calling(("balance", {})))["messages"]
    assert result.text == "12 euros"
    assert answer.text.startswith("Be brief.") and "service desk" in answer.text
    assert model.offered == ["balance", "remember", "recall"]


def test_a_tool_of_the_same_name_is_refused(memory):
    own = tool("recall", description="Recall a product.")(lambda: "")
    with pytest.raises(SpacekitError, match="Rename yours"):
        create_agent(Model(), [own], middleware=[memory]).invoke(HELLO, context="88")


def test_refusals_reach_the_model(memory, invoke, events):
    calls = [{"text": GITHUB_TOKEN}, {}, {"text": "x", "self": 1}, {"text": "x", "config": 1}]
    agent = create_agent(Model(), middleware=[memory])
    results = invoke(agent, calling(*(("remember", call) for call in calls)))["messages"][2:-1]
    assert [(r.status, r.text[:8]) for r in results] == [("error", "Refused:")] * 4
    assert "Call it again" in results[-1].text
    assert statuses(events) == ["ok"]


def test_a_store_failure_reaches_the_caller(memory, invoke, events, monkeypatch):
    def fail(*arguments, **options):
        raise StoreError("The disk is full.")

    monkeypatch.setattr(Run, "remember", fail)
    with pytest.raises(StoreError, match="disk is full"):
        invoke(create_agent(Model(), middleware=[memory]), calling(REMEMBER))
    assert statuses(events) == ["failed"]


def test_a_model_failure_ends_the_run_unless_it_is_retried(memory, invoke, events):
    with pytest.raises(ConnectionError):
        invoke(create_agent(Model(failures=1), middleware=[memory]), HELLO)
    retry = ModelRetryMiddleware(initial_delay=0, jitter=False)
    invoke(create_agent(Model(failures=1), middleware=[memory, retry]), HELLO)
    invoke(create_agent(Model(failures=1), middleware=[retry, memory]), HELLO)
    assert statuses(events) == ["failed", "ok", "failed", "ok"]


def test_a_cancelled_invocation_ends_its_run(memory, events):
    @tool
    async def wait():
        """Wait."""
        reached.set()
        await asyncio.Event().wait()

    async def main():
        agent = create_agent(Model(), [wait], middleware=[memory])
        task = asyncio.create_task(agent.ainvoke(calling(("wait", {})), context="88"))
        await asyncio.wait_for(reached.wait(), 10)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    reached = asyncio.Event()
    asyncio.run(main())
    assert statuses(events) == ["cancelled"]


def test_concurrent_customers_stay_apart_and_off_the_loop(space):
    threads = set()
    memory = SpaceMiddleware(
        space,
        "support",
        context=lambda id: {"contract_id": id},
        on_event=lambda event: threads.add(threading.current_thread()),
    )
    agent = create_agent(Model(), middleware=[memory])

    async def customer(id):
        await agent.ainvoke(calling(("remember", {"text": f"Is {id}."})), context=id)
        return shown((await agent.ainvoke(HELLO, context=id))["messages"][-1].text)

    async def main():
        return await asyncio.gather(*map(customer, "abcdef"))

    assert asyncio.run(main()) == [[f"Is {id}."] for id in "abcdef"]
    assert threading.current_thread() not in threads


def test_an_approved_call_is_served_after_resuming(space, invoke):
    ended = threading.Event()
    memory = SpaceMiddleware(
        space,
        "support",
        context={"contract_id": "88"},
        on_event=lambda event: event.get("status") == "cancelled" and ended.set(),
    )
    approval = HumanInTheLoopMiddleware({"remember": True})
    agent = create_agent(Model(), middleware=[memory, approval], checkpointer=InMemorySaver())
    assert invoke(agent, calling(REMEMBER))["__interrupt__"]
    gc.collect()
    assert ended.wait(10)
    resumed = invoke(agent, Command(resume={"decisions": [{"type": "approve"}]}))
    assert resumed["messages"][-2].text.startswith("Remembered")
    assert shown(invoke(agent, HELLO)["messages"][-1].text) == ["Prefers email."]


def test_a_tool_may_interrupt(memory, invoke, events):
    ask = tool("ask", description="Ask a person.")(lambda: interrupt("May I?"))
    agent = create_agent(Model(), [ask], middleware=[memory], checkpointer=InMemorySaver())
    assert invoke(agent, calling(("ask", {})))["__interrupt__"]
    assert invoke(agent, Command(resume="Yes."))["messages"][-2].text == "Yes."
    assert statuses(events) == ["cancelled", "ok"]


def test_streamed_state_is_plain_data(memory):
    agent = create_agent(Model(), middleware=[memory], checkpointer=InMemorySaver())
    for state in agent.stream(calling(REMEMBER), THREAD, context="88", stream_mode="values"):
        assert json.dumps(copy.deepcopy(state)["spacekit"]) == "{}"
    assert agent.get_state({"configurable": {"thread_id": "new"}}).values == {}


def test_the_latest_message_picks_relevant_memory(space, sample, invoke):
    files = {
        "memory/faq.memory.md": "## Router\nRestart it.\n\n## Invoice\nSent monthly.\n",
        "agents/a.agent.md": "---\nmemory:\n  read: [{name: faq, load: relevant}]\n---\nHelp.\n",
    }
    write_files(sample, files)
    agent = create_agent(Model(), middleware=[SpaceMiddleware(space, "a")])
    prompt = invoke(agent, {"messages": ["My router", "My invoice"]})["messages"][-1].text
    assert "Sent monthly." in prompt and "Restart it." not in prompt


def test_no_run_is_kept_after_its_invocation(memory, invoke, events):
    agent = create_agent(Model(), middleware=[memory], checkpointer=InMemorySaver())
    invoke(agent, calling(REMEMBER))
    gc.collect()
    assert events[0]["run"] not in [
        vars(run).get("id") for run in gc.get_objects() if type(run) is Run
    ]
