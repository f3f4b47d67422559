"""Answer a coding agent's hook: its event in, and the reply that it expects out."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from spacekit import RefusedError, Space
from spacekit.credentials import redact
from spacekit.definitions.clients import CLIENTS, HOOK_LENGTH, Client
from spacekit.runtime.delivery import Cap, Delivery, HookMoment
from spacekit.runtime.entries.escaping import escape_marks
from spacekit.runtime.runs.startup_checks import Caller
from spacekit.text import shortened

_LONGEST_REASON = 1_500


class HookEvent(NamedTuple):
    client: Client
    moment: HookMoment | None = "start"
    """None for an event at which no memory is due."""
    session: str | None = None
    prompt: str = ""
    sender: Client | None = None
    """Another client that runs this one's hooks, if the event is from such a one."""

    @classmethod
    def read(cls, client: Client, data: bytes) -> "HookEvent":
        """With no data, as when a person tries the command, it is a session's start."""
        try:
            event = json.loads(data.decode("utf-8-sig", errors="replace").strip() or "{}")
        except (ValueError, RecursionError):
            event = None
        if not isinstance(event, dict):
            message = "The hook's input is not a JSON object."
            raise RefusedError(message, f"Pass {client.title}'s event on standard input.")
        name = _first(event, "hook_event_name", "hookEventName").casefold()
        moment: HookMoment | None = None
        if name == "sessionstart" or not (name or "prompt" in event):
            moment = "start"
        elif client.prompt_event and name in ("", client.prompt_event.casefold()):
            moment = "prompt"
        session = _first(event, "session_id", "sessionId", "conversation_id") or None
        prompt = _first(event, "prompt").encode(errors="replace").decode()
        if client.name == "gemini":  # With -p, it puts what the first hook gave before the prompt.
            prompt = re.sub(r"<hook_context>[^<]*+</hook_context>\s*", "", prompt)
        return cls(client, moment, session, prompt, _other_sender(client, event))

    def reply(self, text: str) -> dict[str, Any]:
        if not text:
            return {}
        if self.client.name == "cursor":
            return {"additional_context": text}
        if self.client.name == "gemini":
            text = _for_gemini(text)
        name = self.client.prompt_event if self.moment == "prompt" else self.client.start_event
        return {"hookSpecificOutput": {"hookEventName": name, "additionalContext": text}}

    def failure(self, reason: str) -> dict[str, Any]:
        return self.reply(
            "Your memory (spacekit) could not be read, so what it holds is unknown. Tell the user, "
            f"and go on with the task. {shortened(escape_marks(redact(reason)), _LONGEST_REASON)}"
        )


def memory_for(
    space: Space, agent: str, context: Mapping[str, object] | None, event: HookEvent
) -> str:
    """The text for the model, which is empty if there is nothing to say."""
    synced = space.startup.synced_clients(agent)
    if not event.moment or (event.sender and event.sender.name in synced):  # Its own hook runs too.
        return ""
    inputs = {}
    if event.moment == "prompt":
        inputs = {next(iter(space.agent(agent).inputs), "message"): event.prompt}
    cap = Cap(HOOK_LENGTH, _SIZES.get(event.client.name, _utf16_units))
    delivery = Delivery((), cap, event.client.name in synced, event.moment)
    with space.run_for_client(Caller(agent, context, event.session), inputs, delivery) as run:
        return run.prompt


def _first(event: Mapping[str, object], *keys: str) -> str:
    return next((value for key in keys if isinstance(value := event.get(key), str)), "")


def _other_sender(client: Client, event: Mapping[str, object]) -> Client | None:
    """Cursor and VS Code run Claude Code's hooks. They send keys that Claude Code does not."""
    if client.name == "claude" and "cursor_version" in event:
        return CLIENTS["cursor"]
    if client.name == "claude" and event.keys() & {"timestamp", "sessionId"}:
        return CLIENTS["copilot"]
    return None


def _for_gemini(text: str) -> str:
    """Gemini CLI turns each `<` into `&lt;`. An entry's escaped marks would then pass for ours."""
    return text.replace("&lt;", "&amp;lt;")


def _utf16_units(text: str) -> int:
    """The length as JavaScript counts it."""
    return len(text.encode("utf-16-le")) // 2


_SIZES: dict[str, Callable[[str], int]] = {
    "codex": lambda text: len(text.encode()),  # It takes four bytes for a token.
    "gemini": lambda text: _utf16_units(_for_gemini(text)) + 3 * sum(map(text.count, "<>")),
}
