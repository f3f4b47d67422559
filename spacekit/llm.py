"""Ask a language model, through pydantic-ai. Only `chat`, `learn` and `compact` use one.

It is one plain request. An agent of pydantic-ai would also print a banner and look for updates.
"""

import asyncio
import json
import os
import re
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from typing import Any, TypeVar

import msgspec

from spacekit.core.credentials import redact
from spacekit.core.errors import (
    BadAnswerError,
    ModelError,
    RefusedError,
    SpacekitError,
    needs_extra,
)
from spacekit.core.text import shortened

with needs_extra("chat", "Calling a model"):
    from httpx2 import InvalidURL
    from openai import OpenAIError
    from pydantic_ai import exceptions
    from pydantic_ai.direct import model_request
    from pydantic_ai.messages import ModelRequest, ModelResponse, SystemPromptPart, UserPromptPart
    from pydantic_ai.models import Model, ModelRequestParameters, infer_model
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers import infer_provider_class
    from pydantic_ai.providers.openai import OpenAIProvider
    from pydantic_ai.tools import ToolDefinition

_AnswerType = TypeVar("_AnswerType", bound=msgspec.Struct)
Runner = Callable[[Coroutine[Any, Any, ModelResponse]], ModelResponse]

_ANSWER_TOOL = "answer"
_OBJECT_START = re.compile(r'\{\s*["}]')
_OPENAI = re.compile("^openai(-chat)?:")
_LONGEST_SERVER_MESSAGE = 300


def model_named(name: str, base_url: str | None) -> Model:
    if not base_url and not _has_other_provider(name):
        base_url = os.environ.get("OPENAI_BASE_URL")
    if base_url and not re.fullmatch(r"(?i)https?://[^\s/]+\S*", base_url):
        raise _bad_url()
    try:
        if not base_url:
            return infer_model(name)
        # Local servers speak Chat Completions, while `openai:` alone means the Responses API.
        provider = OpenAIProvider(base_url, os.environ.get("OPENAI_API_KEY") or "none")
        return OpenAIChatModel(_OPENAI.sub("", name), provider=provider)
    except ImportError as error:
        raise SpacekitError(
            f"The model '{name}' needs another package.", _server_words(error)
        ) from error
    except (exceptions.UserError, OpenAIError) as error:
        if variable := re.search(r"\b[A-Z_]+_(KEY|TOKEN)\b", str(error)):
            raise SpacekitError(
                f"The model '{name}' needs a key in {variable[0]}.",
                "Set that variable, or pass --base-url for a local server.",
            ) from error
        raise SpacekitError(
            f"The model '{name}' cannot be used: {_server_words(error)}",
            "Name it as PROVIDER:NAME, or pass --base-url for a local server.",
        ) from error
    except InvalidURL as error:
        raise _bad_url() from error


def _bad_url() -> SpacekitError:
    return SpacekitError(
        "The model server's address is not an HTTP URL.",
        "Write --base-url or OPENAI_BASE_URL like http://localhost:11434/v1",
    )


def _has_other_provider(name: str) -> bool:
    """A colon alone does not tell: local models have names such as `qwen3:8b`."""
    if ":" not in name or _OPENAI.match(name):
        return False
    try:
        with suppress(ImportError):
            infer_provider_class(name.partition(":")[0])
    except ValueError:
        return False
    return True


def as_model_error(error: BaseException, model: Model) -> ModelError:
    where = f"The model '{model.model_name}' at {model.base_url or model.system}"
    if isinstance(error, exceptions.ModelHTTPError):
        said = error.body.get("message", error.body) if isinstance(error.body, dict) else error.body
        key = "Check the API key."
        by_status = {401: key, 403: key, 404: "Check --model and --base-url."}
        return ModelError(
            redact(
                f"{where} answered HTTP {error.status_code}: {_server_words(said or 'no reason')}"
            ),
            by_status.get(error.status_code, "Check the server, then try again."),
        )
    if isinstance(error, exceptions.ModelConnectionError):
        advice = "Check that the server runs, and its address."
        return ModelError(redact(f"{where} cannot be reached: {_server_words(error)}"), advice)
    message = redact(f"{where} did not finish its reply: {_server_words(error)}")
    return ModelError(message, "Try again, or with another --model.")


def _server_words(said: object) -> str:
    """A server's words on one line. Some quote the key that they turn down, whatever its form."""
    text = str(said)
    for name, value in os.environ.items():
        if name.endswith("_API_KEY") and len(value) >= 8:
            text = text.replace(value, "[redacted]")
    text = " ".join(redact(text).split())
    return shortened(text, _LONGEST_SERVER_MESSAGE)


class Asker:
    """Puts one job's questions to a model, checks its answers, and counts their tokens."""

    def __init__(
        self, model: object, base_url: str | None, timeout: float, runner: Runner | None = None
    ) -> None:
        """`runner` runs a request on the caller's event loop, to which a model may belong."""
        if type(timeout) not in (int, float) or not 0 < timeout < 10**6:
            raise RefusedError("The timeout must be a number of seconds above 0.", "Pass 120.")
        if isinstance(model, str) and model.strip():
            self._model = model_named(model, base_url)
        elif isinstance(model, Model) and not base_url:
            self._model = model
        else:
            raise RefusedError(
                "`model` must be a model's name, or a pydantic-ai model with no `base_url`.",
                "Name it as PROVIDER:NAME.",
            )
        self._timeout, self._run = timeout, runner or _in_a_new_loop
        self._is_kept_open = runner is not None and self._model is model
        """Closing its connections would end the requests of the caller's other tasks."""
        if self._is_kept_open and not hasattr(self._model, "_refresh_http_client"):
            raise SpacekitError(
                "This version of pydantic-ai has no `Model._refresh_http_client`.",
                "Pass the model's name, or install a version that spacekit's 'chat' extra allows.",
            )
        self.name = self._model.model_name
        self.input_tokens = self.output_tokens = 0

    def ask(self, instructions: str, data: object, kind: type[_AnswerType]) -> _AnswerType:
        """`data` goes as JSON and apart from the instructions, so it cannot pass for them."""
        question = UserPromptPart(json.dumps(data, ensure_ascii=False))
        request = ModelRequest([SystemPromptPart(instructions), question])
        response = self._run(self._request(request, _answer_tool(kind)))
        self.input_tokens += response.usage.input_tokens
        self.output_tokens += response.usage.output_tokens
        advice = "Try again, or with another --model."
        if refusal := _refusal_in(response):
            raise BadAnswerError(f"The model '{self.name}' {refusal}.", advice)
        try:
            return msgspec.convert(_value_in(response), kind, strict=False)
        except (ValueError, RecursionError) as error:
            message = f"The answer of the model '{self.name}' is malformed: {_server_words(error)}."
            raise BadAnswerError(message, advice) from None

    async def _request(self, request: ModelRequest, tool: ToolDefinition) -> ModelResponse:
        parameters = ModelRequestParameters(
            output_mode="tool", output_tools=[tool], allow_text_output=False
        )
        try:
            if self._is_kept_open:
                # It may have been closed, and no public call reopens it without closing it later.
                self._model._refresh_http_client()  # noqa: SLF001
            async with (
                nullcontext() if self._is_kept_open else self._model,
                asyncio.timeout(self._timeout),
            ):
                return await model_request(
                    self._model, [request], model_request_parameters=parameters, instrument=False
                )
        except TimeoutError:
            message = f"The model '{self.name}' gave no answer in {self._timeout:g} seconds."
            raise ModelError(message, "Try again, or with a faster --model.") from None
        except Exception as error:  # Each provider's SDK has its own, and the job must report it.
            raise as_model_error(error, self._model) from error


def _in_a_new_loop(request: Coroutine[Any, Any, ModelResponse]) -> ModelResponse:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:  # As in a notebook, where a second loop needs a thread of its own.
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, request).result()
    # With a factory, the runner leaves the thread's own loop as it was.
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        return runner.run(request)


def _answer_tool(kind: type[msgspec.Struct]) -> ToolDefinition:
    _, schemas = msgspec.json.schema_components([kind])
    schema = schemas.pop(kind.__name__) | {"$defs": schemas}
    return ToolDefinition(
        name=_ANSWER_TOOL,
        description="Give your answer.",
        parameters_json_schema=schema,
        kind="output",
    )


def _value_in(response: ModelResponse) -> object:
    if response.finish_reason == "length":
        raise ValueError("it was cut off")
    if not (calls := response.tool_calls):
        return _object_in(response.text or "")
    if [call.tool_name for call in calls] != [_ANSWER_TOOL]:
        raise ValueError(f"it is not one call of `{_ANSWER_TOOL}`")
    return json.loads(arguments) if isinstance(arguments := calls[0].args, str) else arguments


def _object_in(text: str) -> object:
    """Some servers cannot force a tool call, and their models write the JSON amid other words."""
    objects, end = [], 0
    while start := _OBJECT_START.search(text, end):
        value, end = json.JSONDecoder().raw_decode(text, start.start())
        objects.append(value)
    filled = [one for one in objects if any(one.values())] or objects[:1]
    if not filled or any(one != filled[0] for one in filled):
        raise ValueError("it is not one JSON object")
    return filled[0]


def _refusal_in(response: ModelResponse) -> str | None:
    """How it refused. Its own words are left out, since they may repeat the user's."""
    if response.finish_reason == "content_filter":
        return "refused to answer"
    if response.text and not response.tool_calls and not re.search(r"[{\[]", response.text):
        return "refused, or could not answer as asked: it gave only prose"
    return None
