"""Tool definitions in the forms of providers' APIs, for a plain loop over their SDKs."""

from collections.abc import Iterable
from typing import Any

from spacekit import Tool


def openai_tools(tools: Iterable[Tool], *, responses: bool = False) -> list[Any]:
    """For OpenAI's Chat Completions API or, with `responses`, its Responses API."""
    functions = [
        # Strict mode would demand that every argument be required.
        {"name": t.name, "description": t.description, "parameters": t.schema, "strict": False}
        for t in tools
    ]
    return [{"type": "function", **(one if responses else {"function": one})} for one in functions]


def anthropic_tools(tools: Iterable[Tool]) -> list[Any]:
    """For Anthropic's Messages API."""
    return [{"name": t.name, "description": t.description, "input_schema": t.schema} for t in tools]
