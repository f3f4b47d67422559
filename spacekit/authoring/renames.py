"""Tell which files were renamed, and which stored entries a change would leave behind."""

import shlex
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from spacekit.definitions.agent import Agent
from spacekit.definitions.canvas import Canvas
from spacekit.definitions.memory import Memory
from spacekit.definitions.parser import T
from spacekit.text import canonical_json

_TOO_COMMON = 20
"""A line that more removed files share says nothing about which of them was renamed."""


class Stranded(NamedTuple):
    """Entries that stay stored after a change, but that no run would find any more."""

    code: str
    path: str
    message: str
    help: str


def find_renames(
    gone: Mapping[str, T], come: Mapping[str, T], marks: Callable[[T, bool], set[str]]
) -> dict[str, str]:
    """New names by old name: as `renamed_from` declares, else where half the marks are the same."""
    offers = [(-2.0, old, new.name) for new in come.values() for old in new.renamed_from]
    offers += [(-2.0, old.name, new) for old in gone.values() for new in old.renamed_from]
    old_marks = {name: marks(value, False) for name, value in gone.items()}
    holders = defaultdict(list)
    for name, held in old_marks.items():
        for mark in held:
            holders[mark].append(name)
    telling = {mark: names for mark, names in holders.items() if len(names) <= _TOO_COMMON}
    for new, value in come.items():
        own = marks(value, True)
        for old in {name for mark in own for name in telling.get(mark, ())}:
            share = len(own & old_marks[old]) / max(len(own), len(old_marks[old]))
            if share >= 0.5:
                offers.append((-share, old, new))
    renames: dict[str, str] = {}
    free = set(come)
    for _, old, new in sorted(offers):
        if old in gone and old not in renames and new in free:
            renames[old] = new
            free.remove(new)
    return renames


def marks_of(body: str, description: str | None, bound: list[str]) -> set[str]:
    """What a file is known by: its lines, or its bindings if it has no text."""
    lines = {line.strip() for line in [*body.split("\n"), description or ""]} - {""}
    return lines or set(bound)


def stranded(
    before: Canvas, after: Canvas, memories: Mapping[str, str], agents: Mapping[str, str]
) -> Iterator[Stranded]:
    """`memories` and `agents` are the renames."""
    for memory, heir in _heirs(before.memories, after.memories, memories):
        if not _may_have_entries(memory, before):
            continue
        if heir:
            yield from _lost_names(memory, heir, "its entries")
            yield from _moved_overlays(memory, heir)
        elif memory.name not in after.memory_files:
            yield _removed(memory)
    for agent, successor in _heirs(before.agents, after.agents, agents):
        target = before.memories.get(agent.write or "")
        private = target is not None and not target.shared
        if successor and (agent.write or agent.renamed_from):
            what = "its entries" if private else "the right to replace or forget its entries"
            yield from _lost_names(agent, successor, what)
        elif private and agent.name not in after.agent_files:
            yield _removed(agent)


def _may_have_entries(memory: Memory, canvas: Canvas) -> bool:
    """A setting about entries counts too, since an earlier version may have had a writer."""
    settings = (memory.shared, memory.scope, memory.retention_days, memory.renamed_from)
    return bool(canvas.writers(memory.name)) or any(settings)


def _heirs(
    before: Mapping[str, T], after: Mapping[str, T], renames: Mapping[str, str]
) -> Iterator[tuple[T, T | None]]:
    claimed = {old: value for value in after.values() for old in value.renamed_from}
    for name, value in before.items():
        yield value, after.get(renames.get(name, name)) or claimed.get(name)


def _lost_names(old: Memory | Agent, new: Memory | Agent, what: str) -> Iterator[Stranded]:
    kept = (new.name, *new.renamed_from)
    if lost := [name for name in (old.name, *old.renamed_from) if name not in kept]:
        names = ", ".join(f"'{name}'" for name in lost)
        yield Stranded(
            "renamed",
            new.path,
            f"'{new.name}' would leave {what} behind under the name {names}.",
            f"Set `renamed_from: {canonical_json([*new.renamed_from, *lost])}` in {new.path}.",
        )


def _moved_overlays(old: Memory, new: Memory) -> Iterator[Stranded]:
    remedy = (
        "Revert the change. Or see the old entries with "
        f"`spacekit store list --memory {shlex.quote(old.name)}`, remember the wanted ones again "
        "with `spacekit remember --from`, then delete the old ones with `spacekit store erase`."
    )
    if set(old.scope or ()) != set(new.scope or ()):
        was, now = (" and ".join(one.scope or ()) or "nothing" for one in (old, new))
        message = f"'{new.name}' was scoped by {was} and now is by {now}"
        yield Stranded("scope", new.path, f"{message}, so its entries would stay behind.", remedy)
    if old.shared != new.shared:
        message = f"'{new.name}' is {'now' if new.shared else 'no longer'} shared"
        yield Stranded("shared", new.path, f"{message}, so its entries would stay behind.", remedy)


def _removed(old: Memory | Agent) -> Stranded:
    return Stranded(
        "removed",
        old.path,
        f"'{old.name}' is removed, and its entries would stay behind in the store.",
        f"If it has a new name, set `renamed_from: {canonical_json([old.name])}` in that file. "
        "Else delete the entries with `spacekit store erase`.",
    )
