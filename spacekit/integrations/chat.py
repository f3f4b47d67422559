"""A conversation between a person and an agent, through pydantic-ai."""

import asyncio
import json
import re
from collections.abc import AsyncIterable, Callable, Mapping
from contextlib import suppress
from typing import Any

from spacekit import RefusedError, Run, Space, SpacekitError
from spacekit.core.credentials import with_texts_changed
from spacekit.core.errors import needs_extra
from spacekit.core.text import storable
from spacekit.integrations.run_starter import RunStarter
from spacekit.runtime.request import Caller
from spacekit.runtime.tracing.recorder import Listener

with needs_extra("chat", "spacekit chat"):
    from openai import OpenAIError
    from pydantic import ValidationError
    from pydantic_ai import Agent, RunContext, exceptions, messages
    from pydantic_ai.capabilities import AbstractCapability
    from pydantic_ai.models import ModelRequestContext

    from spacekit.integrations.pydantic_ai import RunToolset
    from spacekit.llm import as_model_error, model_named

_FIRST_HALF = re.compile("[\ud800-\udbff]\\Z")
_HALVES = re.compile("([\ud800-\udbff])([\udc00-\udfff])|[\ud800-\udfff]")
# The SDK does not check the shape of a streamed chunk, so an odd one fails wherever it is used.
_ODD_REPLY = (AttributeError, LookupError, TypeError, ValueError)


class Chat:
    """Each `send` is one run. Use it in a `with` block."""

    def __init__(
        self,
        space: Space,
        agent: str,
        *,
        model: str | None = None,
        base_url: str | None = None,
        context: Mapping[str, object] | None = None,
        inputs: Mapping[str, object] | None = None,
        session: str | None = None,
        notebook: str | None = None,
        on_event: Listener | None = None,
        review: bool = False,
    ) -> None:
        definition = space.agent(agent)
        if not (name := model or definition.model):
            raise SpacekitError(
                f"The agent '{definition.name}' names no model.",
                "Pass --model PROVIDER:NAME, or set `model:` in its file.",
            )
        self._model = model_named(name, base_url)
        # What would stop every turn is reported now, and not after the person has typed.
        space.startup.check(Caller(agent, context, session, notebook))
        self._starter: RunStarter[None] = RunStarter(
            space,
            agent,
            context=context,
            inputs=inputs or None,
            session=session,
            notebook=notebook,
            on_event=on_event,
            review=review,
        )
        self._history: list[messages.ModelMessage] = []
        self._runner = asyncio.Runner()  # One loop for all turns, as connections belong to it.

    def send(self, message: str, on_text: Callable[[str], None]) -> None:
        """Take one turn. `on_text` gets the reply piece by piece."""
        if not storable(message):
            raise RefusedError("The message is not text.", "Send it as UTF-8, with no NUL.")
        try:
            self._runner.run(self._turn(message, on_text))
        except (exceptions.AgentRunError, exceptions.UserError, OpenAIError) as error:
            raise as_model_error(error, self._model) from error

    def __enter__(self) -> "Chat":
        self._runner.run(self._model.__aenter__())
        return self

    def __exit__(self, *details: Any) -> None:
        with self._runner:
            self._runner.run(self._model.__aexit__(*details))

    async def _turn(self, message: str, on_text: Callable[[str], None]) -> None:
        async def stream(
            ctx: RunContext[Any], events: AsyncIterable[messages.AgentStreamEvent]
        ) -> None:
            held = ""
            async for event in events:
                match event:
                    case (
                        messages.PartStartEvent(part=messages.TextPart(content=text))
                        | messages.PartDeltaEvent(delta=messages.TextPartDelta(content_delta=text))
                    ):
                        text = held + text
                        held = text[-1] if _FIRST_HALF.search(text) else ""
                        on_text(_whole(text.removesuffix(held)))
            if held:
                on_text(_whole(held))

        async with self._starter.arun(None, message) as run:
            session = run.session
            history = _loaded(await session.messages()) if session else self._history
            agent = Agent(
                self._model,
                instructions=run.prompt,
                toolsets=[RunToolset(run)],
                capabilities=[_WholeCharacters()],
            )
            try:
                result = await agent.run(
                    message, message_history=history, event_stream_handler=stream
                )
            except _ODD_REPLY as error:
                said = f"it sent something that cannot be read ({error})."
                raise exceptions.UnexpectedModelBehavior(said) from error
            if session:
                await session.extend(_to_store(result.new_messages(), run.sync))
            else:
                self._history = result.all_messages()


class _WholeCharacters(AbstractCapability[Any]):
    """A server may cut an emoji between its UTF-16 halves, which no later request could carry."""

    async def after_model_request(
        self,
        ctx: RunContext[Any],
        *,
        request_context: ModelRequestContext,
        response: messages.ModelResponse,
    ) -> messages.ModelResponse:
        for part in response.parts:
            for field in ("content", "args"):
                if isinstance(text := getattr(part, field, None), str):
                    setattr(part, field, _whole(text))
        return response


def _whole(text: str) -> str:
    """Join the halves of each character. One that has no partner becomes U+FFFD."""

    def joined(halves: re.Match[str]) -> str:
        if not halves[1]:
            return "\N{REPLACEMENT CHARACTER}"
        return chr(0x10000 + (ord(halves[1]) - 0xD800) * 0x400 + ord(halves[2]) - 0xDC00)

    return _HALVES.sub(joined, text)


def _loaded(stored: list[Any]) -> list[messages.ModelMessage]:
    try:
        return messages.ModelMessagesTypeAdapter.validate_python(stored)
    except ValidationError:
        raise RefusedError(
            "That session holds messages that `spacekit chat` did not write.",
            "Use a new session id.",
        ) from None


def _to_store(new: list[messages.ModelMessage], run: Run) -> list[Any]:
    dumped = messages.ModelMessagesTypeAdapter.dump_python(new, mode="json")
    for message in dumped:
        message.pop("instructions", None)  # A copy of the prompt would outlive a forgotten entry.
        for part in message["parts"]:
            if isinstance(part.get("args"), dict):
                part["args"] = with_texts_changed(part["args"], run.as_rewritten)
            elif isinstance(part.get("args"), str):  # JSON's escapes could hide a credential.
                with suppress(ValueError, RecursionError):
                    if isinstance(arguments := json.loads(part["args"]), dict):
                        arguments = with_texts_changed(arguments, run.as_rewritten)
                        part["args"] = json.dumps(with_texts_changed(arguments, run.redact))
    return [with_texts_changed(message, run.redact) for message in dumped]
