"""Tell which files were renamed, and which stored entries a change would leave behind."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from spacekit.core.text import canonical_json, count
from spacekit.definitions.agent import Agent
from spacekit.definitions.canvas import Canvas, by_any_name
from spacekit.definitions.catalog import Definition
from spacekit.definitions.memory import Memory
from spacekit.definitions.names import MEMORY, FileKind

CALLERS_SHARE = "callers-share"
"""The code of the one warning that is about a leak. It comes before all else in a diff."""

_TOO_COMMON = 20
"""A line shared by more removed files than this says nothing about which one was renamed."""


class DiffWarning(NamedTuple):
    """An effect of a change that is easy to miss, such as entries that no run would find."""

    code: str
    path: str
    message: str
    help: str


def find_renames(before: Canvas, after: Canvas, kind: FileKind) -> dict[str, str]:
    """New names by old name: as `renamed_from` declares, else where half the lines are the same."""
    removed, added = _only_in(before, after, kind), _only_in(after, before, kind)
    # Pairs are taken in ascending order, so a declared rename comes before any likeness.
    pairs = [(-2.0, old, new.name) for new in added.values() for old in new.renamed_from]
    pairs += [(-2.0, old.name, new) for old in removed.values() for new in old.renamed_from]
    old_lines = {name: _fingerprint(value, before) for name, value in removed.items()}
    files_with = defaultdict(list)
    for name, lines in old_lines.items():
        for line in lines:
            files_with[line].append(name)
    distinctive = {line: names for line, names in files_with.items() if len(names) <= _TOO_COMMON}
    for new, value in added.items():
        lines = _fingerprint(value, after)
        for old in {name for line in lines for name in distinctive.get(line, ())}:
            share = len(lines & old_lines[old]) / max(len(lines), len(old_lines[old]))
            if share >= 0.5:
                pairs.append((-share, old, new))
    renames: dict[str, str] = {}
    free = set(added)
    for _, old, new in sorted(pairs):
        if old in removed and old not in renames and new in free:
            renames[old] = new
            free.remove(new)
    return renames


def _only_in(canvas: Canvas, other: Canvas, kind: FileKind) -> Mapping[str, Memory | Agent]:
    if kind == MEMORY:
        return {name: m for name, m in canvas.memories.items() if name not in other.memory_files}
    return {name: a for name, a in canvas.agents.items() if name not in other.agent_files}


def _fingerprint(value: Memory | Agent, canvas: Canvas) -> set[str]:
    """What a file is recognised by after a rename: its lines, or its bindings if it has no text."""
    body = value.seed if isinstance(value, Memory) else value.instructions
    lines = {line.strip() for line in [*body.split("\n"), value.description or ""]} - {""}
    return lines or set(canvas.writers(value.name) if isinstance(value, Memory) else value.memories)


def lost_scope_keys(
    before: Canvas, after: Canvas, renames: Mapping[str, str]
) -> Iterator[DiffWarning]:
    """Warn of callers who were kept apart, and would share entries."""
    for old, new in _with_successors(before.memories, after.memories, renames):
        if new and (lost := [key for key in old.scope or () if key not in (new.scope or ())]):
            help = (
                f"Unless that is meant, put {' and '.join(lost)} back under `scope` in {new.path}."
            )
            if new.scope is None:
                help += " With no `scope` at all, a writer's run that has a context stops."
            yield DiffWarning(
                CALLERS_SHARE,
                new.path,
                f"Callers with a different {' or '.join(lost)} would share the entries of "
                f"'{new.name}'.",
                help,
            )


def entries_left_behind(
    before: Canvas, after: Canvas, memories: Mapping[str, str], agents: Mapping[str, str]
) -> Iterator[DiffWarning]:
    """Warn of entries that no run would find. `memories` and `agents` map old names to new."""
    for memory, new_memory in _with_successors(before.memories, after.memories, memories):
        if not _may_have_entries(memory, before):
            continue
        if new_memory:
            yield from _lost_names(memory, new_memory, "its entries")
            yield from _moved_overlays(memory, new_memory)
            yield from _shorter_retention(memory, new_memory)
        elif memory.name not in after.memory_files:
            yield _removed(memory)
    for agent, new_agent in _with_successors(before.agents, after.agents, agents):
        target = before.memories.get(agent.write or "")
        private = target is not None and not target.shared
        if new_agent and (agent.write or agent.renamed_from):
            what = "its entries" if private else "the right to replace or forget its entries"
            yield from _lost_names(agent, new_agent, what)
        elif private and agent.name not in after.agent_files:
            yield _removed(agent)


def _may_have_entries(memory: Memory, canvas: Canvas) -> bool:
    """True with a writer, or with a setting about entries: it may have had a writer earlier."""
    settings = (memory.shared, memory.scope, memory.retention_days, memory.renamed_from)
    return bool(canvas.writers(memory.name)) or any(settings)


def _with_successors(
    before: Mapping[str, Definition],
    after: Mapping[str, Definition],
    renames: Mapping[str, str],
) -> Iterator[tuple[Definition, Definition | None]]:
    claimed = by_any_name(after)
    for name, value in before.items():
        yield value, after.get(renames.get(name, name)) or claimed.get(name)


def _lost_names(old: Memory | Agent, new: Memory | Agent, what: str) -> Iterator[DiffWarning]:
    if lost := [name for name in old.names if name not in new.names]:
        names = ", ".join(f"'{name}'" for name in lost)
        yield DiffWarning(
            "renamed",
            new.path,
            f"'{new.name}' would leave {what} behind under the name {names}.",
            f"Set `renamed_from: {canonical_json([*new.renamed_from, *lost])}` in {new.path}.",
        )


def _moved_overlays(old: Memory, new: Memory) -> Iterator[DiffWarning]:
    remedy = (
        "Revert the change. Or see the old entries with "
        f"`spacekit store list --memory {shlex.quote(old.name)}`, remember the wanted ones again "
        "with `spacekit remember --from`, then delete the old ones with `spacekit store erase`."
    )
    if set(old.scope or ()) != set(new.scope or ()):
        was, now = (" and ".join(one.scope or ()) or "nothing" for one in (old, new))
        message = f"'{new.name}' was scoped by {was} and now is by {now}"
        yield DiffWarning(
            "scope", new.path, f"{message}, so its entries would stay behind.", remedy
        )
    if old.shared != new.shared:
        message = f"'{new.name}' is {'now' if new.shared else 'no longer'} shared"
        yield DiffWarning(
            "shared", new.path, f"{message}, so its entries would stay behind.", remedy
        )


def _shorter_retention(old: Memory, new: Memory) -> Iterator[DiffWarning]:
    if (days := new.retention_days) and (not old.retention_days or days < old.retention_days):
        yield DiffWarning(
            "retention",
            new.path,
            f"The entries of '{new.name}' that were last written more than {count(days, 'day')} "
            "ago would be hidden at once.",
            "Raising `retention_days` again shows them. `spacekit store prune --apply-retention` "
            "deletes them.",
        )


def _removed(old: Memory | Agent) -> DiffWarning:
    return DiffWarning(
        "removed",
        old.path,
        f"'{old.name}' is removed, and its entries would stay behind in the store.",
        f"If it has a new name, set `renamed_from: {canonical_json([old.name])}` in that file. "
        "Else delete the entries with `spacekit store erase`.",
    )
