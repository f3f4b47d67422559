"""`learn`: hand a conversation to a model, and keep what it picks."""

import io
import json
from collections.abc import Iterator
from typing import Annotated, Any

import typer

from spacekit import SpacekitError
from spacekit.cli import options as opt
from spacekit.cli.options import read_text
from spacekit.cli.output import indented, note, print_json, say, tokens_used
from spacekit.core import limits
from spacekit.runtime.input_checks import checked_items

_ADVICE = 'Write a list of messages, as [{"role": "user", "content": "I live in Lisbon."}].'


def learn(
    caller: opt.CallerOptions,
    location: opt.Location,
    agent: opt.AgentArgument,
    file: Annotated[
        str,
        typer.Argument(
            metavar="FILE", help="Messages as a JSON list or as JSON Lines. - is standard input."
        ),
    ],
    model: Annotated[
        str, typer.Option("--model", metavar="PROVIDER:NAME", help="The model that gets them.")
    ],
    base_url: opt.BaseUrlOption = None,
    timeout: opt.TimeoutOption = limits.MODEL_SECONDS,
    review: opt.ReviewOption = False,
    as_json: opt.JsonOption = False,
) -> None:
    """Have a model decide what an agent keeps of a conversation.

    Example: spacekit learn support chat.json --model openai:gpt-5.4 --context contract_id=88
    """
    messages, who = _messages_in(file), caller.of(agent, review)
    with location.open_space() as opened, opened.run_for(who) as run:
        learned = run.learn(messages, model, base_url=base_url, timeout=timeout)
    if as_json:
        print_json({"run": run.id, **learned.as_dict()})
    else:
        changes = [
            *(("added", entry) for entry in learned.added),
            *(("replaced", entry) for entry in learned.replaced),
            *(("duplicate", entry) for entry in learned.duplicates),
            *(("forgot", entry) for entry in learned.forgotten),
            *(("held", entry) for entry in learned.held),
        ]
        for outcome, entry in changes:
            say(f"{outcome} {entry.id} in {entry.memory}\n{indented(entry.text)}")
        for refusal in learned.refused:
            note(f"refused: {refusal}")
        undo = f"`spacekit store undo {run.id}` takes it back." if changes else "Nothing changed."
        note(f"{tokens_used(learned.input_tokens, learned.output_tokens)} {undo}")
    if learned.failures:
        raise typer.Exit(1)


def _messages_in(path: str) -> list[Any]:
    """A request's body, with its list under "messages", is taken too."""
    text = read_text(path)
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        if text.lstrip().startswith("["):
            message = f"{path} is not JSON, so nothing was learned: {error}."
            raise SpacekitError(message, _ADVICE) from None
        return checked_items("messages", _json_lines(text, path), limits.MESSAGES)
    value = value.get("messages", value) if isinstance(value, dict) else value
    return value if isinstance(value, list) else [value]


def _json_lines(text: str, path: str) -> Iterator[Any]:
    for number, line in enumerate(io.StringIO(text), 1):
        try:
            if line.strip():
                yield json.loads(line)
        except (ValueError, RecursionError):
            message = f"{path}:{number}: This line is not JSON, so nothing was learned."
            raise SpacekitError(message, _ADVICE) from None
