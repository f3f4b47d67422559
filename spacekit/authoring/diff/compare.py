"""What a change to a Space means for its agents and for deployed entries."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

from spacekit.authoring.case_results import CaseEffect, RunsEffect
from spacekit.authoring.diff.lines import changed_lines
from spacekit.authoring.diff.renames import (
    DiffWarning,
    entries_left_behind,
    find_renames,
    lost_scope_keys,
)
from spacekit.authoring.validate.checks import check_bindings
from spacekit.authoring.validate.finding_spaces import no_space, spaces_below
from spacekit.core.credentials import redact, redact_json
from spacekit.core.text import count, listed
from spacekit.definitions.agent import Agent
from spacekit.definitions.canvas import Canvas, bindings_of, settings_of
from spacekit.definitions.cases import CASES, agents_with_cases, read_cases
from spacekit.definitions.catalog import Catalog, Definition, Parsed
from spacekit.definitions.findings import Finding, errors
from spacekit.definitions.memory import Memory
from spacekit.definitions.names import AGENT, MEMORY, SPACE_FILE
from spacekit.definitions.sources.git import RefSource
from spacekit.definitions.sources.repository import Repository
from spacekit.definitions.sources.source import Source
from spacekit.definitions.space_file import read_space_file

_PromptSize = Callable[[Agent, Mapping[str, Memory]], int]
FileStatus = Literal["added", "changed", "renamed", "removed"]


@dataclass(frozen=True)
class Setting:
    name: str
    old: Any
    new: Any


@dataclass(frozen=True)
class FileDiff:
    """One memory or agent file. Its body is the seed or the instructions."""

    name: str
    status: FileStatus
    old_name: str | None = None
    """The name that the file had before, if it was renamed."""
    body_changed: bool = False
    lines_added: int = 0
    lines_removed: int = 0
    settings: tuple[Setting, ...] = ()
    text: tuple[str, ...] = ()
    """The changed lines of its body, each after `-` or `+`, and some around them."""


@dataclass(frozen=True)
class BindingChange:
    agent: str
    access: Literal["read", "write"]
    memory: str
    status: FileStatus
    settings: tuple[Setting, ...] = ()


@dataclass(frozen=True)
class Affected:
    """An agent that the change reaches, and the characters of its prompt with no entries."""

    agent: str
    memories: tuple[str, ...]
    """The changed memories that the agent reads or writes."""
    before: int | None
    """None if the agent did not exist, or could not run."""
    after: int | None
    delta: int | None
    """`after` minus `before`, or None if the agent cannot run in one of the two versions."""


@dataclass(frozen=True)
class Diff:
    old: str
    """The id of the older commit."""
    new: str | None
    """The id of the newer commit, or None for the work tree."""
    memories: tuple[FileDiff, ...]
    agents: tuple[FileDiff, ...]
    bindings: tuple[BindingChange, ...]
    affected: tuple[Affected, ...]
    warnings: tuple[DiffWarning, ...]
    errors: tuple[Finding, ...]
    """What keeps the newer files from running. Such files are compared as far as they parse."""
    cases: tuple[CaseEffect, ...] = ()
    runs: RunsEffect | None = None
    """None unless traced runs were asked for."""

    @property
    def changed(self) -> bool:
        return bool(self.memories or self.agents or self.warnings)

    def as_dict(self) -> dict[str, Any]:
        warnings = [warning._asdict() for warning in self.warnings]
        return dict(redact_json(asdict(self) | {"warnings": warnings, "changed": self.changed}))


def _space_renamed(old: Source, new: Source) -> Iterator[DiffWarning]:
    before, after = read_space_file(old).name, read_space_file(new).name
    if before and after and before != after:
        yield DiffWarning(
            "space-renamed",
            SPACE_FILE,
            redact(f"The Space '{before}' is now '{after}', which its instances will refuse."),
            "Run `spacekit store rename-space` on each instance when you deploy it.",
        )


def _removed_cases(
    old: Source, new: Source, agent_renames: Mapping[str, str]
) -> Iterator[DiffWarning]:
    """A change could otherwise pass by deleting the case that it breaks."""
    paths = set(new.paths())
    for earlier in agents_with_cases(old.paths()):
        agent = agent_renames.get(earlier, earlier)
        now = read_cases(new, agent)
        kept = {case.name for case in now.cases}
        gone = [case.name for case in read_cases(old, earlier).cases if case.name not in kept]
        if gone and AGENT.path(agent) in paths and not now.findings:
            message = f"'{agent}' loses {count(len(gone), 'case')}: {listed(gone, 5)}."
            help = "Check that each was renamed, or is no longer needed."
            yield DiffWarning("cases-removed", CASES.path(agent), redact(message), help)


def compare(old: Catalog, new: Catalog, prompt_size: _PromptSize) -> Diff:
    """`old` is at a commit. The effects on cases and runs are for `spacekit.cases` to add."""
    old_commit, before, after = old.source.origin().commit, Canvas.load(old), Canvas.load(new)
    assert old_commit
    memory_renames = find_renames(before, after, MEMORY)
    agent_renames = find_renames(before, after, AGENT)
    memories = tuple(_changes(before.memory_files, after.memory_files, memory_renames))
    agents = tuple(_changes(before.agent_files, after.agent_files, agent_renames))
    bindings: list[BindingChange] = []
    for change in agents:
        was, now = before.agents.get(change.old_name or change.name), after.agents.get(change.name)
        if (was or change.status == "added") and (now or change.status == "removed"):
            bindings += _bindings(change.name, was, now, memory_renames)
    return Diff(
        old=old_commit,
        new=new.source.origin().commit if isinstance(new.source, RefSource) else None,
        memories=memories,
        agents=agents,
        bindings=tuple(bindings),
        affected=tuple(_affected(before, after, memories, agents, prompt_size)),
        warnings=(
            *lost_scope_keys(before, after, memory_renames),
            *entries_left_behind(before, after, memory_renames, agent_renames),
            *_space_renamed(old.source, new.source),
            *_removed_cases(old.source, new.source, agent_renames),
        ),
        errors=tuple(
            sorted(errors([*check_bindings(after), *read_space_file(new.source).findings]))
        ),
    )


def versions_meant(folder: Path, old: str, new: str | None) -> tuple[str, str | None]:
    """The two refs. `old` may be `A..B`, or `A...B` for what B changed since it left A."""
    if new is not None or ".." not in old:
        return old, new
    repository, forked = Repository(folder), "..." in old
    left, _, right = old.partition("..." if forked else "..")
    old, new = repository.commit(left or "HEAD"), repository.commit(right or "HEAD")
    return repository.merge_base(old, new) if forked else old, new


def spaces_in_either(folder: Path, old: str, new: str | None) -> list[Path]:
    """The Spaces below `folder` in either version, so also those that come or go."""
    found = {
        space for ref in versions_meant(folder, old, new) for space in spaces_below(folder, ref=ref)
    }
    if not found:
        raise no_space(folder, None)
    return sorted(found)


def _changes(
    before: Mapping[str, Parsed[Definition]],
    after: Mapping[str, Parsed[Definition]],
    renames: Mapping[str, str],
) -> Iterator[FileDiff]:
    earlier = {new: old for old, new in renames.items()}
    for name in sorted((before.keys() - renames.keys()) | after.keys()):
        old, new = before.get(earlier.get(name, name)), after.get(name)
        if old and new and old.draft == new.draft and _error_codes(old) == _error_codes(new):
            continue
        status: FileStatus = "renamed" if name in earlier else "changed"
        status = "added" if not old else "removed" if not new else status
        if any(one and not one.draft for one in (old, new)):
            yield FileDiff(name, status)
            continue
        old_body, old_settings = _body_and_settings(old.draft if old else None)
        new_body, new_settings = _body_and_settings(new.draft if new else None)
        was, now = Counter(old_body.split("\n")[:-1]), Counter(new_body.split("\n")[:-1])
        yield FileDiff(
            name,
            status,
            old_name=earlier.get(name),
            body_changed=old_body != new_body,
            lines_added=(now - was).total(),
            lines_removed=(was - now).total(),
            settings=_changed_settings(old_settings, new_settings),
            text=tuple(changed_lines(old_body, new_body)),
        )


def _error_codes(parsed: Parsed[Definition]) -> list[str]:
    return [finding.code for finding in errors(parsed.findings)]


def _body_and_settings(value: Memory | Agent | None) -> tuple[str, dict[str, Any]]:
    if value is None:
        return "", {}
    if isinstance(value, Memory):
        return value.seed, settings_of(value)
    keys = ("description", "inputs", "model", "tools", "keep_inputs_days", "renamed_from")
    return value.instructions, {key: getattr(value, key) for key in keys}


def _changed_settings(old: Mapping[str, Any], new: Mapping[str, Any]) -> tuple[Setting, ...]:
    return tuple(
        Setting(key, redact_json(old[key]), redact_json(new[key]))
        for key in new
        if key in old and old[key] != new[key]
    )


def _bindings(
    agent: str, old: Agent | None, new: Agent | None, renames: Mapping[str, str]
) -> Iterator[BindingChange]:
    """A binding that only follows its memory's rename is the same binding."""
    now = _binding_options(new)
    was = {}
    for (access, name), options in _binding_options(old).items():
        followed = (access, renames.get(name, name))
        was[followed if followed in now else (access, name)] = options
    for key in sorted(was.keys() | now.keys()):
        if key not in was or key not in now:
            yield BindingChange(agent, *key, "added" if key in now else "removed")
        elif settings := _changed_settings(was[key], now[key]):
            yield BindingChange(agent, *key, "changed", settings)


def _binding_options(
    agent: Agent | None,
) -> dict[tuple[Literal["read", "write"], str], dict[str, Any]]:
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
    memories: tuple[FileDiff, ...],
    agents: tuple[FileDiff, ...],
    prompt_size: _PromptSize,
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
        old = _prompt_size(before, earlier.get(name, name), prompt_size)
        new = _prompt_size(after, name, prompt_size)
        delta = None if old is None or new is None else new - old
        yield Affected(name, tuple(sorted(reached[name])), old or None, new or None, delta)


def _prompt_size(canvas: Canvas, name: str, prompt_size: _PromptSize) -> int | None:
    """The characters of an agent's prompt: 0 if there is no such agent, None if it cannot run."""
    if name not in canvas.agent_files:
        return 0
    if _error_codes(canvas.agent_files[name]):
        return None
    agent, usable = canvas.agents[name], {}
    for memory in agent.memories:
        if (file := canvas.memory_files.get(memory)) and not _error_codes(file):
            usable[memory] = file.value()
        elif not ((read := agent.read_of(memory)) and read.optional):
            return None
    return prompt_size(agent, usable)
