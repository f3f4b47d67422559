"""Learn what a LangChain model was really sent, after all later middleware has had its turn."""

from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any, Self
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage
from langchain_core.outputs import ChatGeneration, LLMResult
from langchain_core.tracers.context import register_configure_hook

_watching: ContextVar["ModelCalls | None"] = ContextVar("spacekit_model_calls", default=None)
register_configure_hook(_watching, inheritable=False)


class ModelCalls(BaseCallbackHandler):
    """Notes each call to a chat model within its `with` block.

    Middleware may call models for its own ends. The agent's call is the one whose answer is used.
    """

    run_inline = True

    def __init__(self) -> None:
        self._sent_in_call: dict[UUID, list[BaseMessage]] = {}
        self._sent_for_answer: dict[str, list[BaseMessage]] = {}

    def __enter__(self) -> Self:
        self._token = _watching.set(self)
        return self

    def __exit__(self, *details: object) -> None:
        _watching.reset(self._token)

    def on_chat_model_start(
        self, serialized: Any, messages: list[list[BaseMessage]], **call: Any
    ) -> None:
        self._sent_in_call[call["run_id"]] = messages[0]

    def on_llm_end(self, response: LLMResult, **call: Any) -> None:
        sent = self._sent_in_call.pop(call["run_id"], None)
        for answer in response.generations[0] if response.generations else ():
            if sent and isinstance(answer, ChatGeneration) and answer.message.id:
                self._sent_for_answer[answer.message.id] = sent

    def answered_without(self, text: str, answers: Sequence[BaseMessage]) -> bool:
        """Whether a model gave one of `answers` without having been sent `text`."""
        calls = (self._sent_for_answer.get(answer.id or "") for answer in answers)
        return any(sent and not _holds(sent, text) for sent in calls)


def _holds(messages: list[BaseMessage], text: str) -> bool:
    """White space does not count, since middleware that wraps a text may trim or indent it."""
    wanted = "".join(text.split())
    return any(wanted in "".join(message.text.split()) for message in messages)
