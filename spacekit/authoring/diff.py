"""What a change to a Space means for its agents and for deployed entries."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

from spacekit.authoring.redaction import redacted
from spacekit.authoring.renames import Stranded, find_renames, marks_of, stranded
from spacekit.authoring.validation import check_bindings
from spacekit.definitions.agent import Agent
from spacekit.definitions.canvas import Canvas, bindings_of, settings_of
from spacekit.definitions.catalog import Catalog
from spacekit.definitions.findings import Finding, errors
from spacekit.definitions.memory import Memory
from spacekit.definitions.parser import Parsed, T
from spacekit.definitions.sources.folder import FolderSource
from spacekit.definitions.sources.git import RefSource
from spacekit.definitions.sources.repository import Repository
from spacekit.definitions.sources.source import Source

PromptSize = Callable[[Agent, Mapping[str, Memory]], int]
Status = Literal["added", "changed", "renamed", "removed"]


@dataclass(frozen=True)
class Setting:
    name: str
    old: Any
    new: Any


@dataclass(frozen=True)
class Change:
    """One memory or agent file. Its body is the seed or the instructions."""

    name: str
    status: Status
    old_name: str | None = None
    """Set if it was renamed."""
    body_changed: bool = False
    lines_added: int = 0
    lines_removed: int = 0
    settings: tuple[Setting, ...] = ()


@dataclass(frozen=True)
class BindingChange:
    agent: str
    access: Literal["read", "write"]
    memory: str
    status: Status
    settings: tuple[Setting, ...] = ()


@dataclass(frozen=True)
class Affected:
    """An agent that the change reaches, and the characters of its prompt with no entries."""

    agent: str
    memories: tuple[str, ...]
    """The changed memories that reach it."""
    before: int | None
    """None if the agent did not exist, or could not run."""
    after: int | None
    delta: int | None
    """None if it cannot run on one side."""


@dataclass(frozen=True)
class Diff:
    old: str
    """A commit id."""
    new: str | None
    """A commit id, or None for the work tree."""
    memories: tuple[Change, ...]
    agents: tuple[Change, ...]
    bindings: tuple[BindingChange, ...]
    affected: tuple[Affected, ...]
    warnings: tuple[Stranded, ...]
    errors: tuple[Finding, ...]
    """What keeps the newer files from running. Such files are compared as far as they parse."""

    @property
    def changed(self) -> bool:
        return bool(self.memories or self.agents)

    def as_dict(self) -> dict[str, Any]:
        warnings = [warning._asdict() for warning in self.warnings]
        return dict(redacted(asdict(self) | {"warnings": warnings, "changed": self.changed}))


def diff(
    folder: Path, old: str = "HEAD", new: str | None = None, *, prompt_size: PromptSize
) -> Diff:
    """Compare the Space at `folder` in two commits, or in one commit and the work tree.

    `old` may also be a range: `A..B`, or `A...B` for what B changed since it left A.
    """
    if new is None and ".." in old:
        old, new = _range(Repository(folder), old)
    old_commit, before = _load(RefSource(folder, old))
    new_commit, after = _load(FolderSource(folder) if new is None else RefSource(folder, new))
    assert old_commit

    def memory_marks(memory: Memory, newer: bool) -> set[str]:
        writers = (after if newer else before).writers(memory.name)
        return marks_of(memory.seed, memory.description, writers)

    def agent_marks(agent: Agent, newer: bool) -> set[str]:
        return marks_of(agent.instructions, agent.description, list(agent.memories))

    memory_names = _renames(before.memory_files, after.memory_files, memory_marks)
    agent_names = _renames(before.agent_files, after.agent_files, agent_marks)
    memories = tuple(_changes(before.memory_files, after.memory_files, memory_names))
    agents = tuple(_changes(before.agent_files, after.agent_files, agent_names))
    pairs = [
        (change.name, before.agents.get(change.old_name or change.name), change.status)
        for change in agents
    ]
    bindings = tuple(
        binding
        for name, was, status in pairs
        if (was or status == "added") and (name in after.agents or status == "removed")
        for binding in _bindings(name, was, after.agents.get(name), memory_names)
    )
    return Diff(
        old=old_commit,
        new=None if new is None else new_commit,
        memories=memories,
        agents=agents,
        bindings=bindings,
        affected=tuple(_affected(before, after, memories, agents, prompt_size)),
        warnings=tuple(stranded(before, after, memory_names, agent_names)),
        errors=tuple(sorted(errors(check_bindings(after)))),
    )


def _range(repository: Repository, written: str) -> tuple[str, str]:
    forked = "..." in written
    left, _, right = written.partition("..." if forked else "..")
    old, new = repository.commit(left or "HEAD"), repository.commit(right or "HEAD")
    return repository.merge_base(old, new) if forked else old, new


def _load(source: Source) -> tuple[str | None, Canvas]:
    with closing(source):
        return source.origin().commit, Canvas.load(Catalog(source))


def _renames(
    before: Mapping[str, Parsed[T]],
    after: Mapping[str, Parsed[T]],
    marks: Callable[[T, bool], set[str]],
) -> dict[str, str]:
    gone = {name: one.draft for name, one in before.items() if one.draft and name not in after}
    come = {name: one.draft for name, one in after.items() if one.draft and name not in before}
    return find_renames(gone, come, marks)


def _changes(
    before: Mapping[str, Parsed[T]], after: Mapping[str, Parsed[T]], renames: Mapping[str, str]
) -> Iterator[Change]:
    earlier = {new: old for old, new in renames.items()}
    for name in sorted((before.keys() - renames.keys()) | after.keys()):
        old, new = before.get(earlier.get(name, name)), after.get(name)
        if old and new and old.draft == new.draft and _codes(old) == _codes(new):
            continue
        status: Status = "renamed" if name in earlier else "changed"
        status = "added" if not old else "removed" if not new else status
        if any(one and not one.draft for one in (old, new)):
            yield Change(name, status)
            continue
        old_body, old_settings = _content(old.draft if old else None)
        new_body, new_settings = _content(new.draft if new else None)
        was, now = Counter(old_body.split("\n")[:-1]), Counter(new_body.split("\n")[:-1])
        yield Change(
            name,
            status,
            old_name=earlier.get(name),
            body_changed=old_body != new_body,
            lines_added=(now - was).total(),
            lines_removed=(was - now).total(),
            settings=_settings(old_settings, new_settings),
        )


def _codes(parsed: Parsed[T]) -> list[str]:
    return [finding.code for finding in errors(parsed.findings)]


def _content(value: Memory | Agent | None) -> tuple[str, dict[str, Any]]:
    if value is None:
        return "", {}
    if isinstance(value, Memory):
        return value.seed, settings_of(value)
    keys = ("description", "inputs", "model", "tools", "renamed_from")
    return value.instructions, {key: getattr(value, key) for key in keys}


def _settings(old: Mapping[str, Any], new: Mapping[str, Any]) -> tuple[Setting, ...]:
    return tuple(
        Setting(key, redacted(old[key]), redacted(new[key]))
        for key in new
        if key in old and old[key] != new[key]
    )


def _bindings(
    agent: str, old: Agent | None, new: Agent | None, renames: Mapping[str, str]
) -> Iterator[BindingChange]:
    """A binding that only follows its memory's rename is the same binding."""
    now = _bound(new)
    was = {}
    for (access, name), options in _bound(old).items():
        followed = (access, renames.get(name, name))
        was[followed if followed in now else (access, name)] = options
    for key in sorted(was.keys() | now.keys()):
        if key not in was or key not in now:
            yield BindingChange(agent, *key, "added" if key in now else "removed")
        elif settings := _settings(was[key], now[key]):
            yield BindingChange(agent, *key, "changed", settings)


def _bound(agent: Agent | None) -> dict[tuple[Literal["read", "write"], str], dict[str, Any]]:
    bound: dict[tuple[Literal["read", "write"], str], dict[str, Any]] = {}
    if agent:
        for read in bindings_of(agent)["read"]:
            bound["read", read.pop("name")] = read
        if agent.write:
            bound["write", agent.write] = {}
    return bound


def _affected(
    before: Canvas,
    after: Canvas,
    memories: tuple[Change, ...],
    agents: tuple[Change, ...],
    prompt_size: PromptSize,
) -> Iterator[Affected]:
    earlier = {change.name: change.old_name or change.name for change in agents}
    reached: dict[str, set[str]] = {name: set() for name in earlier}
    for change in memories:
        # An agent that only writes to a memory never sees its seed.
        seed_only = change.status == "changed" and change.body_changed and not change.settings
        for name in {change.name, change.old_name or change.name}:
            for agent in after.readers(name) + ([] if seed_only else after.writers(name)):
                reached.setdefault(agent, set()).add(change.name)
    for name in sorted(reached):
        old, new = (
            _size(before, earlier.get(name, name), prompt_size),
            _size(after, name, prompt_size),
        )
        delta = None if old is None or new is None else new - old
        yield Affected(name, tuple(sorted(reached[name])), old or None, new or None, delta)


def _size(canvas: Canvas, name: str, prompt_size: PromptSize) -> int | None:
    """0 if there is no such agent, and None if it cannot run."""
    if name not in canvas.agent_files:
        return 0
    if _codes(canvas.agent_files[name]):
        return None
    agent, usable = canvas.agents[name], {}
    for memory in agent.memories:
        if (file := canvas.memory_files.get(memory)) and not _codes(file):
            usable[memory] = file.value()
        elif not _optional(agent, memory):
            return None
    return prompt_size(agent, usable)


def _optional(agent: Agent, memory: str) -> bool:
    read = agent.read_of(memory)
    return bool(read and read.optional)
