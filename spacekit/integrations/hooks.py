"""Answer a coding agent's hook: its event in, and the reply that it expects out."""

import json
import mmap
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from spacekit import DefinitionError, NotFoundError, RefusedError, Space, SpacekitError
from spacekit.core.credentials import redact
from spacekit.core.text import one_line, shortened
from spacekit.definitions.clients import CLIENTS, HOOK_LENGTH, Client
from spacekit.integrations.git_user import with_git_user
from spacekit.runtime.entries.escaping import escape_marks
from spacekit.runtime.request import Caller, Cap, Delivery, HookMoment

_LONGEST_REASON = 1_500
_AFTER_A_SUMMARY = b'"Got it. Thanks for the additional context!"'
"""It records this as the model's reply to the summary."""


class HookEvent(NamedTuple):
    client: Client
    moment: HookMoment | None = "start"
    """None for an event at which no memory is due."""
    session: str | None = None
    prompt: str = ""
    sender: Client | None = None
    """Another client that runs this one's hooks, if the event is from such a one."""
    transcript: str = ""
    """The path of the client's record of the session."""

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
        elif name == str(client.subagent_event).casefold():
            moment = "subagent"
        session = _first(event, "session_id", "sessionId", "conversation_id") or None
        prompt = _first(event, "prompt").encode(errors="replace").decode()
        if client.name == "gemini":  # With -p, it puts what the first hook gave before the prompt.
            prompt = re.sub(r"<hook_context>[^<]*+</hook_context>\s*", "", prompt)
        sender, transcript = _other_sender(client, event), _first(event, "transcript_path")
        return cls(client, moment, session, prompt, sender, transcript)

    def reply(self, text: str, for_user: str = "") -> dict[str, object]:
        client = self.client
        names = {"prompt": client.prompt_event, "subagent": client.subagent_event}
        name = names.get(self.moment or "") or client.start_event
        text = _for_gemini(text) if client.name == "gemini" else text
        reader = self.sender if self.sender == CLIENTS["copilot"] else client
        return reader.hook_reply(name, text, for_user)

    def failure(self, error: Exception) -> dict[str, object]:
        """A fault in the setup is told once, when the session starts. A store may fail any time."""
        if self.moment != "start" and isinstance(error, DefinitionError | NotFoundError):
            return {}
        reason = shortened(redact(reason_for(error)), _LONGEST_REASON)
        words = reason.split()
        return self.reply(
            "Your memory (spacekit) could not be read, so what it holds is unknown. Tell the user, "
            f"and go on with the task. {escape_marks(reason)}",
            shortened(one_line(" ".join(["spacekit could not read the memory.", *words])), 300),
        )


def reason_for(error: Exception) -> str:
    return str(error) if isinstance(error, SpacekitError) else f"{type(error).__name__}: {error}"


def memory_for(
    space: Space, agent: str, context: Mapping[str, object] | None, event: HookEvent
) -> str:
    """The text for the model, which is empty if there is nothing to say."""
    if not event.moment or (event.sender and space.startup.has_hook_for(event.sender)):
        return ""
    caller = Caller(agent, with_git_user(space, agent, context or {}), event.session)
    inputs, moment = {}, event.moment
    if moment == "prompt":
        inputs = {next(iter(space.agent(agent).inputs), "message"): event.prompt}
        moment = "start" if _has_lost_its_start(space, agent, event) else moment
    cap = Cap(HOOK_LENGTH, _SIZES.get(event.client.name, _utf16_units))
    is_synced = event.client.name in space.startup.synced_clients(agent)
    with space.run_for(caller, inputs, Delivery((), cap, is_synced, moment), prompt=True) as run:
        return run.prompt


def _has_lost_its_start(space: Space, agent: str, event: HookEvent) -> bool:
    """Other clients start the session again when they compress its history."""
    if event.client.name != "gemini" or not event.session:
        return False

    since = _last_compression(event.transcript)
    return bool(since and not space.traces.runs(agent=agent, session=event.session, since=since))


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


def _last_compression(transcript: str) -> datetime | None:
    """When Gemini CLI last compressed a session's history, and so lost what a hook had given it.

    No event tells that. `PreCompress` comes before every request, whether or not it then
    compresses.
    """
    with (
        suppress(OSError, ValueError, KeyError, TypeError),
        open(transcript, "rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as lines,
    ):
        if (at := lines.rfind(_AFTER_A_SUMMARY)) >= 0:
            lines.seek(lines.rfind(b"\n", 0, at) + 1)
            return datetime.fromisoformat(json.loads(lines.readline())["timestamp"])
    return None
