"""Tool definitions, checked against the SDKs' own types and against JSON Schema."""

import jsonschema
from anthropic.types import ToolParam
from openai.types.chat import ChatCompletionFunctionToolParam
from openai.types.responses import FunctionToolParam
from pydantic import TypeAdapter

from spacekit import Space
from spacekit.integrations.providers import anthropic_tools, openai_tools
from tests.support import notes_space, write_files


def test_the_definitions_have_each_providers_form(root):
    agent = (
        "---\nmemory: {read: notes, write: notes, tools: [remember, recall, forget, files]}\n---\n"
    )
    tools = Space.open(write_files(root, notes_space(agent=agent))).tools("a")
    for tool in tools:
        jsonschema.Draft202012Validator.check_schema(tool.schema)
    for form, definitions in (
        (ChatCompletionFunctionToolParam, openai_tools(tools)),
        (FunctionToolParam, openai_tools(tools, responses=True)),
        (ToolParam, anthropic_tools(tools)),
    ):
        assert len(definitions) == 4
        for definition in definitions:
            assert TypeAdapter(form).validate_python(definition).keys() == definition.keys()
