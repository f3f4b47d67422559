"""Where a client would cut, double, garble or miss what `sync` and `install` write."""

import re
from collections import Counter
from collections.abc import Iterator

from spacekit.authoring.clients.generated import imports_shared_file
from spacekit.authoring.clients.marks import MarkedText, read_rule, read_shared
from spacekit.authoring.clients.project import ClientsRecord, Project, subfolder_of_rule
from spacekit.authoring.clients.settings import CODEX_BYTES_KEY, CODEX_FILE, installed_agents
from spacekit.authoring.clients.syncing import SyncPlan
from spacekit.core.text import count, listed
from spacekit.definitions.clients import CLAUDE_RULE, CLIENTS, INSTRUCTION_FILES, SHARED_FILE
from spacekit.definitions.names import MEMORY, SPACE_FILE
from spacekit.definitions.space_file import ClientSettings

_CODEX_BYTES = 32 * 1024
_CODEX_OVERRIDE = "AGENTS.override.md"
_LEAST_DOUBLED = 12
"""Fewer characters may stand in another file by chance."""
_MOST_NAMED = 3


def sync_warnings(project: Project, plan: SyncPlan) -> Iterator[str]:
    yield from plan.warnings
    if not plan.clients:
        return
    shared = project.text(SHARED_FILE) or ""
    if CLIENTS["codex"] in plan.clients:
        yield from _for_codex(project)
    if CLIENTS["gemini"] in plan.clients:
        yield from _for_gemini(shared)
    yield from _doubled_by_hand(project, plan)
    own = project.text_if_readable(CLIENTS["claude"].own_files[0]) or ""
    if imports_shared_file(own) and project.text_if_readable(CLAUDE_RULE):
        yield (
            f"Claude Code gets what {CLAUDE_RULE} says twice, as CLAUDE.md imports "
            f"{SHARED_FILE}. To stop that, `add` {SHARED_FILE} too, and take the import out."
        )
    rules = sum(one.is_rule for one in plan.bound) + bool(project.text_if_readable(CLAUDE_RULE))
    if (
        rules
        and {CLIENTS["claude"], CLIENTS["copilot"]} <= set(plan.clients)
        and not _is_told_to_skip_claude(project)
    ):
        yield (
            f"Copilot in VS Code also loads .claude/rules, so it may get {count(rules, 'rule')} "
            "twice. To stop that, put this in .vscode/settings.json: "
            '"chat.instructionsFilesLocations": {".claude/rules": false}'
        )


def out_of_step(project: Project, record: ClientsRecord, settings: ClientSettings) -> Iterator[str]:
    """Clients whose server and hooks are for another `[clients]`. `sync` does not write those."""
    for name, agent in installed_agents(project, record).items():
        title = CLIENTS[name].title
        if name not in settings.use:
            yield f"{title} still starts spacekit. Run `spacekit uninstall {name}`."
        elif agent != settings.agent:
            yield (
                f"{title} still starts the agent '{agent}'. Run `spacekit install "
                f"{' '.join(settings.use)}` again."
            )


def ignored_by_git(project: Project) -> Iterator[str]:
    written = [path for path, change in project.changes.items() if change.new is not None]
    if found := project.ignored(written):
        yield f"git ignores {listed(found, _MOST_NAMED)}, so a colleague's clone will lack that."


def lost_rules(project: Project, record: ClientsRecord, plan: SyncPlan) -> Iterator[str]:
    """For `uninstall`: warn of generated text that goes, and that no restored file has."""
    origins = {project.in_space(MEMORY.path(added.memory)): added.path for added in record.added}

    def is_kept(part: MarkedText) -> bool:
        """A file at the top comes back with its memory's text. One in a subfolder never changed."""
        if not (path := origins.get(part.source)):
            return not part.text.strip()
        is_nested = subfolder_of_rule(path)
        return not is_nested or part.text.strip() in (project.text_if_readable(path) or "")

    others = {project.in_space(SPACE_FILE), project.in_space(f"{MEMORY.folder}/"), ""}
    sources = {part.source for _, part in plan.replaced if not is_kept(part)}
    if lost := sorted(sources - others):
        yield (
            f"The text of {', '.join(lost)} is no longer in these clients' files. Copy there what "
            "they should go on having."
        )


def _is_told_to_skip_claude(project: Project) -> bool:
    settings = project.text_if_readable(".vscode/settings.json") or ""
    return bool(re.search(r'"\.claude/rules/?"\s*:\s*false', settings))


def _for_codex(project: Project) -> Iterator[str]:
    is_raised = CODEX_BYTES_KEY in (project.text_if_readable(CODEX_FILE) or "")
    if (size := len(project.data(SHARED_FILE) or b"")) > _CODEX_BYTES and not is_raised:
        yield (
            f"Codex cuts {SHARED_FILE} at 32 KiB, and it has {size:,} bytes. Run `spacekit install "
            "codex` to raise that, or attach large memories with --paths or --load on-demand."
        )
    if (project.top / _CODEX_OVERRIDE).exists():
        yield f"Codex reads {_CODEX_OVERRIDE} in place of {SHARED_FILE}, so it gets no seed."


def _for_gemini(shared: str) -> Iterator[str]:
    outside_code = re.sub(r"(?s)(`++).*?\1", "`", shared)
    words = re.findall(r"(?<!\S)@[A-Za-z]\S{0,60}", outside_code)
    if words := [word for word in dict.fromkeys(words) if not re.search(r"\.\w+$", word)]:
        yield (
            f"Gemini CLI takes {listed(words, _MOST_NAMED)} in {SHARED_FILE} for an import, and "
            "puts an error in its place. Put such words in backticks."
        )


def _doubled_by_hand(project: Project, plan: SyncPlan) -> Iterator[str]:
    """Files whose own text has most of a seed's lines, as when it was edited after `add`."""
    sizes, memories_with = dict[str, int](), dict[str, list[str]]()
    for _, memory, _ in plan.bound:
        sizes[memory.name] = sum(map(len, lines := _distinct_lines(memory.seed)))
        for line in lines:
            memories_with.setdefault(line, []).append(memory.name)
    for path, text in _written_by_people(project, plan):
        common = Counter[str]()
        for line in _distinct_lines(text):
            common.update(dict.fromkeys(memories_with.get(line, ()), len(line)))
        names = [
            name for name, size in common.items() if size >= max(sizes[name] / 2, _LEAST_DOUBLED)
        ]
        if names:
            titles = ", ".join(client.title for client in plan.clients if client.loads(path))
            yield (
                f"{path} also has the text of the memory {listed(sorted(names), _MOST_NAMED)}, so "
                f"{titles} would get it twice. Move what is new there into the memory, and delete "
                "the rest."
            )


def _distinct_lines(text: str) -> set[str]:
    return {line.strip() for line in text.split("\n")}


def _written_by_people(project: Project, plan: SyncPlan) -> Iterator[tuple[str, str]]:
    paths = [path for path in INSTRUCTION_FILES if not project.is_link(path)]
    paths += (path for client in CLIENTS.values() for path in project.rules_of(client))
    for path in paths:
        is_loaded = any(client.loads(path) for client in plan.clients)
        if is_loaded and (text := project.text_if_readable(path)) and not read_rule(text):
            file = read_shared(path, text) if path in INSTRUCTION_FILES else None
            yield path, "".join(file.before + file.after) if file else text
