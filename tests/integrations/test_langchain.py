import asyncio
import copy
import gc
import itertools
import json
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from uuid import UUID

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    AgentMiddleware,
    HumanInTheLoopMiddleware,
    LLMToolSelectorMiddleware,
    ModelFallbackMiddleware,
    ModelRetryMiddleware,
    TodoListMiddleware,
    ToolRetryMiddleware,
    after_model,
    dynamic_prompt,
)
from langchain_core.language_models import BaseChatModel, GenericFakeChatModel
from langchain_core.messages import AIMessage, SystemMessage
from langchain_core.messages.tool import tool_call
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import GraphRecursionError
from langgraph.graph import MessagesState, StateGraph
from langgraph.types import Command, interrupt

from spacekit import Space, SpacekitError
from spacekit.core.errors import StoreError
from spacekit.integrations.langchain import SpaceMiddleware
from spacekit.runtime.entries.write_set import WriteSet
from spacekit.runtime.runs.run import Run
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
    calls = [{"text": GITHUB_TOKEN}, {}, {"self": 1}, {"config": 1}]
    agent = create_agent(Model(), middleware=[memory])
    results = invoke(agent, calling(*(("remember", call) for call in calls)))["messages"][2:-1]
    assert [(r.status, r.text[:8]) for r in results] == [("error", "Refused:")] * 4
    assert "Call it again" in results[-1].text
    assert statuses(events) == ["ok"]


def test_a_store_failure_reaches_the_caller(memory, invoke, events, monkeypatch):
    def fail(*arguments, **options):
        raise StoreError("The disk is full.")

    monkeypatch.setattr(WriteSet, "apply", fail)
    with pytest.raises(StoreError, match="disk is full"):
        invoke(create_agent(Model(), middleware=[memory]), calling(REMEMBER))
    assert statuses(events) == ["failed"]


def break_store(monkeypatch, part, times):
    place = (WriteSet, "apply") if part == "remember" else (Run, part)

    def fail_at_first(*arguments, **options):
        if next(attempts) < times:
            raise StoreError("The disk is full.")
        return real(*arguments, **options)

    real, attempts = getattr(*place), itertools.count()
    monkeypatch.setattr(*place, fail_at_first)


RETRIES = {
    "__init__": ModelRetryMiddleware(max_retries=1, initial_delay=0, jitter=False),
    "remember": ToolRetryMiddleware(max_retries=1, initial_delay=0, jitter=False),
}


@pytest.mark.parametrize("order", [list, reversed])
@pytest.mark.parametrize("part", RETRIES)
def test_other_middleware_cannot_hide_a_store_failure(
    memory, invoke, events, monkeypatch, part, order
):
    def note(request):
        sent.extend(request.messages)
        return request

    sent = []
    break_store(monkeypatch, part, times=2)
    agent = create_agent(Model(), middleware=[*order([RETRIES[part], memory]), Change(note)])
    with pytest.raises(StoreError, match="disk is full"):
        invoke(agent, calling(REMEMBER))
    assert "disk" not in str(sent)
    assert statuses(events) == (["failed"] if part == "remember" else [])


@pytest.mark.parametrize("part", RETRIES)
def test_a_retry_may_overcome_a_store_failure(memory, invoke, events, monkeypatch, part):
    break_store(monkeypatch, part, times=1)
    result = invoke(create_agent(Model(), middleware=[RETRIES[part], memory]), calling(REMEMBER))
    assert result["messages"][-2].text.startswith("Remembered")
    assert statuses(events) == ["ok"]


def test_a_model_failure_ends_the_run_unless_it_is_retried(memory, invoke, events):
    with pytest.raises(ConnectionError):
        invoke(create_agent(Model(failures=1), middleware=[memory]), HELLO)
    retry = ModelRetryMiddleware(initial_delay=0, jitter=False)
    invoke(create_agent(Model(failures=1), middleware=[memory, retry]), HELLO)
    invoke(create_agent(Model(failures=1), middleware=[retry, memory]), HELLO)
    assert statuses(events) == ["failed", "ok", "ok"]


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


def test_an_approved_call_is_served_after_resuming(memory, invoke, events):
    approval = HumanInTheLoopMiddleware({"remember": True})
    agent = create_agent(Model(), middleware=[memory, approval], checkpointer=InMemorySaver())
    assert invoke(agent, calling(REMEMBER))["__interrupt__"]
    assert statuses(events) == ["cancelled"]
    resumed = invoke(agent, Command(resume={"decisions": [{"type": "approve"}]}))
    assert resumed["messages"][-2].text.startswith("Remembered")
    assert shown(invoke(agent, HELLO)["messages"][-1].text) == ["Prefers email."]


def test_a_failure_between_calls_ends_the_run_at_once(memory, invoke, events):
    @after_model
    def guard(state, runtime):
        raise PermissionError

    with pytest.raises(PermissionError):
        invoke(create_agent(Model(), middleware=[memory, guard]), HELLO)
    short = create_agent(Model(), middleware=[memory]).with_config(recursion_limit=2)
    with pytest.raises(GraphRecursionError):
        invoke(short, calling(REMEMBER))
    assert statuses(events) == ["failed", "failed"]


def test_a_closed_stream_ends_its_run(memory, events):
    async def main():
        stream = agent.astream(calling(REMEMBER), context="88")
        await anext(stream)
        await stream.aclose()
        assert statuses(events) == ["cancelled"] * 2

    agent = create_agent(Model(), middleware=[memory])
    stream = agent.stream(calling(REMEMBER), context="88")
    next(stream)
    stream.close()
    assert statuses(events) == ["cancelled"]
    asyncio.run(main())


def test_a_run_spans_its_own_graph_when_graphs_nest(memory, invoke, events):
    @tool
    def ask():
        """Ask a colleague."""
        create_agent(Model(), middleware=[memory]).invoke(calling(REMEMBER), context="89")
        return "Asked."

    outer = StateGraph(MessagesState).set_entry_point("agent")
    outer.add_node("agent", create_agent(Model(), [ask], middleware=[memory]))
    invoke(outer.compile(), calling(("ask", {}), REMEMBER))
    started = [event["context"] for event in events if event["type"] == "run.started"]
    assert started == [{"contract_id": "88"}, {"contract_id": "89"}]
    assert statuses(events) == ["ok", "ok"]


def test_other_graphs_need_no_thread_and_leave_nothing_behind(memory, caplog):
    async def step(state):
        if state["messages"][0].text == "Fail.":
            raise PermissionError
        return {}

    async def other():
        closed = ThreadPoolExecutor()
        closed.shutdown()
        asyncio.get_running_loop().set_default_executor(closed)
        graph = StateGraph(MessagesState).set_entry_point("step")
        graph = graph.add_node("step", RunnableLambda(step)).compile()
        await graph.ainvoke({"messages": "Pass."})
        with pytest.raises(PermissionError):
            await graph.ainvoke({"messages": "Fail."})

    def ids_of_chains():
        gc.collect()
        return {one for one in gc.get_objects() if type(one) is UUID}

    before = ids_of_chains()
    stream = create_agent(Model(), middleware=[memory]).stream(calling(REMEMBER), context="88")
    next(stream)
    asyncio.run(other())
    assert ids_of_chains() - before
    stream.close()
    assert not caplog.records
    assert not ids_of_chains() - before


def test_a_plain_invocation_inside_an_event_loop_ends_its_run(memory, events):
    async def notebook_cell():
        short = create_agent(Model(), middleware=[memory]).with_config(recursion_limit=2)
        with pytest.raises(GraphRecursionError):
            short.invoke(calling(REMEMBER), context="88")
        assert statuses(events) == ["failed"]

    asyncio.run(notebook_cell())


def test_calls_land_in_order_without_concurrency(memory, invoke, events):
    texts = [f"Version {number}." for number in range(12)]
    agent = create_agent(Model(), middleware=[memory]).with_config(max_concurrency=1)
    invoke(agent, calling(*(("remember", {"text": text, "key": "k"}) for text in texts)))
    assert [event["text"] for event in events if "text" in event] == texts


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


class Change(AgentMiddleware):
    """Passes on the request that `change` makes of it. A message is the answer instead."""

    def __init__(self, change):
        self.change = change

    def wrap_model_call(self, request, handler):
        changed = self.change(request)
        return changed if isinstance(changed, AIMessage) else handler(changed)

    async def awrap_model_call(self, request, handler):
        changed = self.change(request)
        return changed if isinstance(changed, AIMessage) else await handler(changed)


class Selector(Model):
    def with_structured_output(self, schema, **options):
        return self | (lambda reply: {"tools": ["remember"]})


@dynamic_prompt
def be_brief(request):
    return "Be brief."


def replace_after_another_call(request):
    Model().invoke([request.system_message])
    return request.override(system_message=SystemMessage("Be brief."))


def refuse_after_another_call(request):
    Model().invoke("Is this safe?")
    return AIMessage("No.")


def summarise(request):
    return request.override(messages=[Model().invoke(request.messages)])


def wrap(request):
    return f"<rules>\n{textwrap.indent(request.system_prompt.strip(), '  ')}</rules>"


@pytest.mark.parametrize(
    "later",
    [
        [be_brief],
        [Change(lambda request: request.override(system_message=None))],
        [Change(lambda request: request.override(model=Model())), be_brief],
        [Change(replace_after_another_call)],
    ],
)
def test_a_prompt_that_later_middleware_drops_is_reported(memory, invoke, events, caplog, later):
    invoke(create_agent(Model(), middleware=[memory, *later]), calling(REMEMBER))
    [warning] = caplog.messages
    assert "Put SpaceMiddleware after" in warning
    assert types(events).count("memory.read_failed") == types(events).count("memory.read") > 0
    assert statuses(events) == ["ok"]


def test_a_dropped_prompt_is_reported_when_the_model_streams(memory, caplog):
    class Streaming(GenericFakeChatModel):
        def bind_tools(self, tools, **options):
            return self

    async def main():
        return [part async for part in agent.astream(HELLO, context="88", stream_mode="messages")]

    agent = create_agent(Streaming(messages=iter(["A b."] * 2)), middleware=[memory, be_brief])
    assert len(list(agent.stream(HELLO, context="88", stream_mode="messages"))) > 1
    assert len(asyncio.run(main())) > 1
    assert len(caplog.messages) == 2


@pytest.mark.parametrize(
    "later",
    [
        TodoListMiddleware(),
        dynamic_prompt(wrap),
        Change(lambda request: request.override(model=Model())),
        ModelFallbackMiddleware(Model()),
        LLMToolSelectorMiddleware(model=Selector()),
        Change(summarise),
        Change(refuse_after_another_call),
    ],
)
def test_other_middleware_causes_no_warning(memory, invoke, events, caplog, later):
    model = Model(failures=isinstance(later, ModelFallbackMiddleware))
    invoke(create_agent(model, middleware=[memory, later]), calling(REMEMBER))
    assert not caplog.messages and "memory.read_failed" not in types(events)


def test_an_earlier_dynamic_prompt_is_added_to(memory, invoke, caplog):
    prompt = invoke(create_agent(Model(), middleware=[be_brief, memory]), HELLO)["messages"][-1]
    assert prompt.text.startswith("Be brief.") and "service desk" in prompt.text
    assert not caplog.messages
