import asyncio
import gc
import json
import threading

import pytest
from agents import Agent, Runner, function_tool
from agents.testing import ScriptedModel, assistant_message, function_call

from spacekit import Space, SpacekitError
from spacekit.errors import StoreError
from spacekit.integrations.openai_agents import MemoryRuns, with_memory
from spacekit.runtime.runs.run import Run
from tests.support import GITHUB_TOKEN, prompt_of, shown, write_files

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

    monkeypatch.setattr(Run, "remember", fail)
    with pytest.raises(StoreError, match="disk is full"):
        ask(support(REMEMBER, DONE))
    with pytest.raises(ConnectionError):
        ask(support(ConnectionError("The model is down.")))
    assert statuses(events) == ["failed", "failed"]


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
