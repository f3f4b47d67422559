"""The coding agents that spacekit serves: which files each loads, and how much each takes in."""

from collections.abc import Iterable
from typing import NamedTuple

from spacekit.core.errors import RefusedError
from spacekit.core.text import did_you_mean

SHARED_FILE = "AGENTS.md"
"""Every client but Gemini CLI reads it by itself, and Claude Code only if it has no own file."""
CLAUDE_RULE = ".claude/rules/spacekit.md"
"""Claude Code's copy of `SHARED_FILE`. When started in a subfolder, it would drop an import."""

USER_KEY = "user"
"""The key of a scope whose value a client's hook and server take from git."""

HOOK_LENGTH = 10_000
"""What a hook may give. Past it, Claude Code shows a preview and Codex cuts out the middle."""


class Client(NamedTuple):
    name: str
    title: str
    reply_bytes: int
    """The largest result of a tool that is sure to reach the model whole."""
    hooks_file: str
    own_files: tuple[str, ...] = ()
    """Its instruction files, apart from `SHARED_FILE`."""
    import_line: str | None = None
    """What the first of those must say to bring in `SHARED_FILE`."""
    rules_folder: str | None = None
    """Where its rules for certain paths go, if it has such rules."""
    rule_suffix: str = ".md"
    also_loads: tuple[str, ...] = ()
    """Other clients' files and folders."""
    start_event: str = "SessionStart"
    prompt_event: str | None = "UserPromptSubmit"
    subagent_event: str | None = None

    def hook_reply(self, event: str, for_model: str = "", for_user: str = "") -> dict[str, object]:
        """What its hook prints. Not every client shows `for_user`, so the model gets it too."""
        for_model = for_model or (for_user and f"Tell the user: {for_user}")
        reply: dict[str, object] = {}
        if for_user and self.name not in ("cursor", "copilot"):
            reply["systemMessage"] = for_user
        if for_model and self.name == "cursor":
            reply["additional_context"] = for_model
        elif for_model:
            reply["hookSpecificOutput"] = {"hookEventName": event, "additionalContext": for_model}
        if for_model and self.name == "copilot":  # Its CLI reads only this.
            reply["additionalContext"] = for_model
        return reply

    def is_rule(self, path: str) -> bool:
        folder = self.rules_folder
        return bool(folder and path.startswith(f"{folder}/") and path.endswith(self.rule_suffix))

    def owns(self, path: str) -> bool:
        return path == SHARED_FILE or path in self.own_files or self.is_rule(path)

    def loads(self, path: str) -> bool:
        return self.owns(path) or any(f"{path}/".startswith(f"{one}/") for one in self.also_loads)


CLIENTS = {
    client.name: client
    for client in (
        Client(
            "claude",
            "Claude Code",
            reply_bytes=24_000,  # Its limit is 25,000 tokens, and no token is less than a byte.
            hooks_file=".claude/settings.json",
            own_files=("CLAUDE.md", ".claude/CLAUDE.md"),
            rules_folder=".claude/rules",
            subagent_event="SubagentStart",
        ),
        Client("codex", "Codex", reply_bytes=10_000, hooks_file=".codex/hooks.json"),
        Client(
            "cursor",
            "Cursor",
            reply_bytes=10_000,  # It documents no limit.
            hooks_file=".cursor/hooks.json",
            own_files=(".cursorrules",),
            rules_folder=".cursor/rules",
            rule_suffix=".mdc",
            also_loads=("CLAUDE.md",),
            start_event="sessionStart",
            prompt_event=None,
        ),
        Client(
            "copilot",
            "Copilot",
            reply_bytes=8_000,
            hooks_file=".github/hooks/spacekit.json",
            own_files=(".github/copilot-instructions.md",),
            rules_folder=".github/instructions",
            rule_suffix=".instructions.md",
            also_loads=("CLAUDE.md", ".claude/rules"),
        ),
        Client(
            "gemini",
            "Gemini CLI",
            reply_bytes=36_000,
            hooks_file=".gemini/settings.json",
            own_files=("GEMINI.md",),
            import_line=f"@./{SHARED_FILE}",
            prompt_event="BeforeAgent",
        ),
    )
}

INSTRUCTION_FILES = (SHARED_FILE, *(path for one in CLIENTS.values() for path in one.own_files))


def client_named(written: str) -> Client:
    """`codex`, and also as a client calls itself: `Claude Code` or `gemini-cli`."""
    plain = "-".join(str(written).casefold().split())
    for client in CLIENTS.values():
        if plain in (client.name, client.title.casefold().replace(" ", "-")):
            return client
    help = did_you_mean(plain, CLIENTS, f"The clients are {', '.join(CLIENTS)}.")
    raise RefusedError(f"There is no client '{written}'.", help)


def clients_named(names: Iterable[str] | str) -> list[Client]:
    """Each once, and in the same order however they were given."""
    given = {client_named(name) for name in ([names] if isinstance(names, str) else names)}
    return [client for client in CLIENTS.values() if client in given]
