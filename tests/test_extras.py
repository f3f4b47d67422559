"""The base install needs no extra's library, and a missing extra gives its install line."""

import subprocess
import sys

import pytest

# Not pydantic, which typer needs.
LIBRARIES = """
    agents anthropic anyio fastapi httpx httpx2 huggingface_hub jinja2 langchain langchain_core
    langgraph mcp numpy onnxruntime openai opentelemetry prometheus_client psycopg psycopg_pool
    pydantic_ai starlette tokenizers uvicorn
"""
BLOCK = f"sys.modules.update(dict.fromkeys({LIBRARIES.split()}))"

BASE_USE = f"""
import asyncio
from spacekit import Space
from spacekit.cli import main
from spacekit.integrations.providers import openai_tools

async def turn(space):
    async with space.arun("support", {{"contract_id": 88}}, {{"question": "Email?"}}) as run:
        assert openai_tools(run.tools) and await run.remember("Prefers email.")
        assert await run.recall("email", mode="keyword")

with Space.open(".") as space:
    asyncio.run(turn(space))
lines = "--help", "validate", "token create support --context contract_id=88", "trace"
for line in (*lines, "store compact customer-notes"):
    sys.argv = ["spacekit", *line.split()]
    try:
        main()
    except SystemExit as end:
        assert not end.code, line
assert not sys.modules.keys() & {LIBRARIES.split()}, sys.modules.keys() & {LIBRARIES.split()}
"""


def python(code, *arguments, cwd=None):
    command = [sys.executable, "-c", f"import sys\n{code}", *arguments]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=60)


def test_plain_use_imports_no_extra_and_no_model(sample):
    done = python(BASE_USE, cwd=sample)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    "line", ["mcp reviewer", "mcp reviewer --print-config", "mcp --http", "chat reviewer Hello"]
)
def test_a_command_names_its_missing_extra(sample, line):
    words = line.split()
    done = python(f"{BLOCK}; from spacekit.cli import main; main()", *words, cwd=sample)
    assert (done.returncode, done.stdout) == (1, "")
    assert f'pip install ".[{words[0]}]"' in done.stderr and "Traceback" not in done.stderr


def test_serve_names_its_missing_extra(sample):
    done = python(f"{BLOCK}; from spacekit.cli import main; main()", "serve", cwd=sample)
    assert done.returncode == 1 and 'pip install ".[server]"' in done.stderr


@pytest.mark.parametrize(
    "line", ["learn support chat.json --context contract_id=88", "store compact customer-notes"]
)
def test_a_model_needs_the_chat_extra(sample, line):
    (sample / "chat.json").write_text("[]")
    code = f"{BLOCK}; from spacekit.cli import main; main()"
    done = python(code, *line.split(), "--model", "any", cwd=sample)
    assert done.returncode == 1 and 'pip install ".[chat]"' in done.stderr


@pytest.mark.parametrize(
    "extra", ["anthropic", "chat", "langchain", "openai-agents", "otel", "pydantic-ai"]
)
def test_a_module_names_its_missing_extra(extra):
    done = python(f"{BLOCK}; import spacekit.integrations.{extra.replace('-', '_')}")
    assert f'pip install ".[{extra}]"' in done.stderr
