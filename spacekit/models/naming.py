"""From a model's name to the model, and from its failures to messages."""

import os
import re
from contextlib import suppress

from spacekit.credentials import redact
from spacekit.errors import ModelError, SpacekitError, needs_extra
from spacekit.text import shortened

with needs_extra("chat", "Calling a model"):
    from httpx2 import InvalidURL
    from openai import OpenAIError
    from pydantic_ai import exceptions
    from pydantic_ai.models import Model, infer_model
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers import infer_provider_class
    from pydantic_ai.providers.openai import OpenAIProvider

_OPENAI = re.compile("^openai(-chat)?:")
_MOST_SAID = 300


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
            f"The model '{name}' needs another package.", server_words(error)
        ) from error
    except (exceptions.UserError, OpenAIError) as error:
        if variable := re.search(r"\b[A-Z_]+_(KEY|TOKEN)\b", str(error)):
            raise SpacekitError(
                f"The model '{name}' needs a key in {variable[0]}.",
                "Set that variable, or pass --base-url for a local server.",
            ) from error
        raise SpacekitError(
            f"The model '{name}' cannot be used: {server_words(error)}",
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


def explained(error: BaseException, model: Model) -> ModelError:
    where = f"The model '{model.model_name}' at {model.base_url or model.system}"
    if isinstance(error, exceptions.ModelHTTPError):
        said = error.body.get("message", error.body) if isinstance(error.body, dict) else error.body
        key = "Check the API key."
        by_status = {401: key, 403: key, 404: "Check --model and --base-url."}
        return ModelError(
            redact(
                f"{where} answered HTTP {error.status_code}: {server_words(said or 'no reason')}"
            ),
            by_status.get(error.status_code, "Check the server, then try again."),
        )
    if isinstance(error, exceptions.ModelConnectionError):
        advice = "Check that the server runs, and its address."
        return ModelError(redact(f"{where} cannot be reached: {server_words(error)}"), advice)
    message = redact(f"{where} did not finish its reply: {server_words(error)}")
    return ModelError(message, "Try again, or with another --model.")


def server_words(said: object) -> str:
    """A server's words on one line. Some quote the key that they turn down, whatever its form."""
    text = str(said)
    for name, value in os.environ.items():
        if name.endswith("_API_KEY") and len(value) >= 8:
            text = text.replace(value, "[redacted]")
    text = " ".join(redact(text).split())
    return shortened(text, _MOST_SAID)
