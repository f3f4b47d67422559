import asyncio
import gc
import json
import threading
from contextlib import nullcontext

import pytest
from agents import (
    Agent,
    GuardrailFunctionOutput,
    InputGuardrail,
    InputGuardrailTripwireTriggered,
    RunConfig,
    Runner,
    function_tool,
)
from agents.testing import ScriptedModel, assistant_message, function_call

from spacekit import Space, SpacekitError
from spacekit.core.errors import StoreError
from spacekit.integrations.openai_agents import MemoryRuns, with_memory
from spacekit.runtime.entries.write_set import WriteSet
from spacekit.runtime.runs.run import Run
from tests.support import GITHUB_TOKEN, notes_space, prompt_of, shown, texts, write_files

DONE = [assistant_message("Done.")]


def call(name, arguments="{}"):
    return [function_call(name, arguments, call_id=f"{name}-{hash(json.dumps(arguments))}")]


REMEMBER = call("remember", {"text": "Prefers email."})


@pytest.fixture
def space(sample):
    with Space.open(sample) as space:
        yield space


@pytest.fixture
def events():
    return []


@pytest.fixture
def support(space, events):
    def listen(event):
        events.append(event | {"thread": threading.current_thread()})

    def make(*steps, **options):
        base = Agent(name="Support", model=ScriptedModel(steps), **options)
        return with_memory(
            base, space, "support", context=lambda id: {"contract_id": id}, on_event=listen
        )

    return make


@pytest.fixture(params=["run", "streamed"])
def ask(request):
    async def ask(agent, input, contract):
        async with MemoryRuns():
            if request.param == "run":
                return await Runner.run(agent, input, context=contract)
            result = Runner.run_streamed(agent, input, context=contract)
            async for _ in result.stream_events():
                pass
            return result

    return lambda agent, input="Hello", contract="88": asyncio.run(ask(agent, input, contract))


def statuses(events):
    return [event["status"] for event in events if event["type"] == "run.finished"]


def outputs(agent):
    return [item["output"] for item in agent.model.last_call.input if "output" in item]


def test_a_preference_reaches_the_next_conversation_of_that_contract_only(support, ask, events):
    agent = support(REMEMBER, DONE, DONE, DONE)
    for contract in ("88", "88", "89"):
        ask(agent, contract=contract)
    seen = [shown(call.system_instructions) for call in agent.model.calls]
    assert seen == [[], [], ["Prefers email."], []]
    assert statuses(events) == ["ok"] * 3
    assert threading.current_thread() not in {event["thread"] for event in events}


@pytest.mark.parametrize("own", ["Serve 88.", lambda wrapper, agent: f"Serve {wrapper.context}."])
def test_own_instructions_and_tools_are_kept(support, ask, own):
    balance = function_tool(lambda: "12 euros", name_override="balance")
    agent = support(call("balance"), DONE, instructions=own, tools=[balance])
    ask(agent)
    prompt = agent.model.last_call.system_instructions
    assert prompt.startswith("Serve 88.\n\n") and "service desk" in prompt
    assert outputs(agent) == ["12 euros"]


def test_misuse_is_explained(support):
    with pytest.raises(SpacekitError, match="Rename yours"):
        support(tools=[function_tool(lambda: "", name_override="recall")])
    with pytest.raises(SpacekitError, match="async with MemoryRuns"):
        asyncio.run(Runner.run(support(DONE), "Hello", context="88"))


def test_refusals_reach_the_model(support, ask, events):
    agent = support(call("remember", {"text": GITHUB_TOKEN}), call("remember", "{oops"), DONE)
    ask(agent)
    secret, broken = outputs(agent)
    assert secret.startswith("Refused:") and "Call it again" in broken
    assert statuses(events) == ["ok"]


def test_failures_reach_the_caller_and_end_the_run(support, ask, events, monkeypatch):
    def fail(*arguments, **options):
        raise StoreError("The disk is full.")

    monkeypatch.setattr(WriteSet, "apply", fail)
    with pytest.raises(StoreError, match="disk is full"):
        ask(support(REMEMBER, DONE))
    with pytest.raises(ConnectionError):
        ask(support(ConnectionError("The model is down.")))
    assert statuses(events) == ["failed", "failed"]


@pytest.mark.parametrize("part", ["__init__", "remember"])
def test_a_failure_in_an_agent_used_as_a_tool_is_not_lost(support, ask, events, monkeypatch, part):
    def fail(*arguments, **options):
        raise StoreError("The disk is full.")

    monkeypatch.setattr(*((WriteSet, "apply") if part == "remember" else (Run, part)), fail)
    tool = support(REMEMBER, DONE).as_tool("support", "Ask support.")
    model = ScriptedModel([call("support", {"input": "Hello"}), DONE])
    triage = Agent(name="Triage", model=model, tools=[tool])
    with pytest.raises(StoreError, match="disk is full"):
        ask(triage)
    assert "disk" not in str(outputs(triage))
    assert statuses(events) == (["failed"] if part == "remember" else [])


def test_a_cancelled_request_ends_its_run(support, events):
    @function_tool
    async def wait():
        task.cancel()
        await asyncio.Event().wait()

    async def main():
        nonlocal task
        task = asyncio.current_task()
        async with MemoryRuns():
            await Runner.run(support(call("wait"), tools=[wait]), "Hello", context="88")

    task = None
    with pytest.raises(asyncio.CancelledError):
        asyncio.run(main())
    assert statuses(events) == ["cancelled"]


def test_concurrent_customers_stay_apart_even_in_one_block(support, space, events):
    agent = support()

    def customer(id):
        model = ScriptedModel([call("remember", {"text": f"Is {id}."}), DONE])
        return Runner.run(agent.clone(model=model), "Hello", context=id)

    async def main():
        async with MemoryRuns():
            await asyncio.gather(*map(customer, "abcdef"))

    asyncio.run(main())
    assert statuses(events) == ["ok"] * 6
    for id in "abcdef":
        assert shown(prompt_of(space, "support", context={"contract_id": id})) == [f"Is {id}."]


@pytest.mark.parametrize("way", ["handoff", "tool"])
def test_another_agent_may_pass_the_work_on(support, ask, events, way):
    agent = support(REMEMBER, DONE)
    if way == "handoff":
        steps, options = [call("transfer_to_support")], {"handoffs": [agent]}
    else:
        steps = [call("support", {"input": "Hello"}), DONE]
        options = {"tools": [agent.as_tool("support", "Ask support.")]}
    ask(Agent(name="Triage", model=ScriptedModel(steps), **options))
    assert outputs(agent)[-1].startswith("Remembered")
    assert statuses(events) == ["ok"]


def test_a_run_resumes_after_an_approval(support, ask, events):
    refund = function_tool(lambda: "Paid.", name_override="refund", needs_approval=True)
    agent = support(call("refund"), REMEMBER, DONE, tools=[refund])
    paused = ask(agent)
    state = paused.to_state()
    state.approve(paused.interruptions[0])
    ask(agent, state, None)
    assert outputs(agent)[-1].startswith("Remembered")
    assert statuses(events) == ["ok", "ok"]


def test_the_latest_message_picks_relevant_memory(space, sample, ask):
    files = {
        "memory/faq.memory.md": "## Router\nRestart it.\n\n## Invoice\nSent monthly.\n",
        "agents/a.agent.md": "---\nmemory:\n  read: [{name: faq, load: relevant}]\n---\nHelp.\n",
    }
    write_files(sample, files)
    agent = with_memory(Agent(name="A", model=ScriptedModel([DONE])), space, "a")
    latest = [{"type": "input_text", "text": "My invoice"}]
    ask(agent, [{"role": "user", "content": "My router"}, {"role": "user", "content": latest}])
    prompt = agent.model.last_call.system_instructions
    assert "Sent monthly." in prompt and "Restart it." not in prompt


def test_no_run_is_kept_after_its_block(support, ask, events):
    agent = support(REMEMBER, DONE)
    assert ask(agent).final_output == "Done."
    gc.collect()
    assert events[0]["run"] not in [
        vars(run).get("id") for run in gc.get_objects() if type(run) is Run
    ]


def test_the_calls_of_one_turn_land_in_the_models_order(support, ask, events):
    texts = [f"Version {number}." for number in range(30)]
    turn = [item for text in texts for item in call("remember", {"text": text, "key": "k"})]
    ask(support(turn, DONE))
    assert [event["text"] for event in events if "text" in event] == texts


def guardrail(verdict, seconds=0.1):
    """A check that is slower than the model. It passes, trips or raises."""

    async def check(wrapper, agent, input):
        await asyncio.sleep(seconds)
        if verdict == "raise":
            raise PermissionError
        return GuardrailFunctionOutput(None, tripwire_triggered=verdict == "trip")

    return InputGuardrail(check)


BLOCKED_BY = {"trip": InputGuardrailTripwireTriggered, "raise": PermissionError}


@pytest.fixture(params=["run", "sync", "streamed"])
def send(request):
    """Send a request, within the caller's block."""

    async def stream(agent, **options):
        async for _ in Runner.run_streamed(agent, "Hello", **options).stream_events():
            pass

    def send(agent, **options):
        if request.param == "run":
            asyncio.run(Runner.run(agent, "Hello", context="88", **options))
        elif request.param == "streamed":
            asyncio.run(stream(agent, context="88", **options))
        else:
            loop = asyncio.new_event_loop()  # Or the SDK makes one, and leaves it open.
            asyncio.set_event_loop(loop)
            try:
                Runner.run_sync(agent, "Hello", context="88", **options)
            finally:
                loop.run_until_complete(loop.shutdown_default_executor())
                asyncio.set_event_loop(None)
                loop.close()

    return send


@pytest.mark.parametrize("verdict", ["pass", "trip", "raise"])
@pytest.mark.parametrize("place", ["base", "copy", "config", "handoff", "tool"])
def test_a_write_waits_for_the_guardrails(support, send, space, events, place, verdict):
    checks = [guardrail("pass", 0), guardrail(verdict)]
    agent = support(REMEMBER, DONE, input_guardrails=checks if place == "base" else [])
    config = RunConfig(input_guardrails=checks if place == "config" else None)
    if place == "copy":
        agent.input_guardrails += checks
    elif place == "handoff":
        model = ScriptedModel([call("transfer_to_support")])
        agent = Agent(name="Triage", model=model, handoffs=[agent], input_guardrails=checks)
    elif place == "tool":
        model = ScriptedModel([call("support", {"input": "Hello"}), DONE])
        tools = [agent.as_tool("support", "Ask support.")]
        agent = Agent(name="Triage", model=model, tools=tools, input_guardrails=checks)
    passes = verdict == "pass"
    with MemoryRuns(), nullcontext() if passes else pytest.raises(BLOCKED_BY[verdict]):
        send(agent, run_config=config)
    assert texts(space.store.entries()) == (["Prefers email."] if passes else [])
    assert ("ok" in statuses(events)) == passes


@pytest.mark.parametrize("verdict", ["trip", "raise"])
def test_a_blocked_request_changes_nothing(root, send, verdict):
    agent = "---\nmemory: {read: notes, write: notes, tools: [remember, forget, files]}\n---\n"
    create = {"command": "create", "path": "/memories/a.md", "file_text": "New."}
    turn = [*REMEMBER, *call("forget", {"key": "k"}), *call("files", create)]
    base = Agent(name="A", model=ScriptedModel([turn, DONE]), input_guardrails=[guardrail(verdict)])
    with Space.open(write_files(root, notes_space(agent=agent))) as space:
        with space.run("a") as run:
            run.remember("Old.", key="k")
        with pytest.raises(BLOCKED_BY[verdict]), MemoryRuns():
            send(with_memory(base, space, "a"))
        assert texts(space.store.entries()) == ["Old."]


@pytest.mark.parametrize("verdict", ["trip", "raise"])
def test_a_blocked_request_that_wrote_nothing_is_not_ok(support, send, events, verdict):
    with MemoryRuns(), pytest.raises(BLOCKED_BY[verdict]):
        send(support(DONE, input_guardrails=[guardrail(verdict)]))
    assert "ok" not in statuses(events)


def test_a_request_that_is_blocked_at_a_handoff_is_not_ok(support, send, events):
    agent = support(REMEMBER, DONE, input_guardrails=[guardrail("trip", 0)])
    triage = Agent(name="T", model=ScriptedModel([call("transfer_to_support")]), handoffs=[agent])
    with MemoryRuns(), pytest.raises(InputGuardrailTripwireTriggered):
        send(triage, run_config=RunConfig(run_handoff_input_guardrails=True))
    assert statuses(events) == ["failed"]


def test_one_blocked_request_leaves_the_others_of_its_block_alone(support, space, events):
    def customer(verdict):
        model = ScriptedModel([call("remember", {"text": f"Will {verdict}."}), DONE])
        own = agent.clone(model=model, input_guardrails=[guardrail(verdict)])
        return Runner.run(own, "Hello", context="88")

    async def main():
        async with MemoryRuns():
            await asyncio.gather(*map(customer, ["trip", "pass", "raise"]), return_exceptions=True)

    agent = support()
    asyncio.run(main())
    assert texts(space.store.entries()) == ["Will pass."]
    assert statuses(events).count("ok") == 1


def test_calls_that_waited_land_in_the_models_order(support, ask, events):
    versions = [f"Version {number}." for number in range(10)]
    turn = [item for text in versions for item in call("remember", {"text": text, "key": "k"})]
    ask(support(turn, DONE, input_guardrails=[guardrail("pass")]))
    assert [event["text"] for event in events if "text" in event] == versions


def test_a_guardrail_may_read_the_prompt_while_a_call_waits(support, ask, events):
    async def check(wrapper, agent, input):
        await asyncio.sleep(0.1)
        prompt = await asyncio.wait_for(agent.get_system_prompt(wrapper), 5)
        return GuardrailFunctionOutput(None, tripwire_triggered="service desk" not in prompt)

    ask(support(REMEMBER, DONE, input_guardrails=[InputGuardrail(check)]))
    assert statuses(events) == ["ok"]
