"""Plan the clients' instruction files, as they follow from the Space and its `[clients]`."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from spacekit.authoring.clients import generated
from spacekit.authoring.clients.added_texts import AddedTexts
from spacekit.authoring.clients.generated import BoundMemory, imports_shared_file
from spacekit.authoring.clients.marks import (
    MarkedText,
    block_text,
    read_rule,
    read_shared,
    rule_text,
)
from spacekit.authoring.clients.project import AddedText, ClientsRecord, Project
from spacekit.core.errors import RefusedError
from spacekit.core.files import line_end_of
from spacekit.core.text import digest, lines_of
from spacekit.definitions.agent import Agent
from spacekit.definitions.catalog import Catalog
from spacekit.definitions.clients import (
    CLAUDE_RULE,
    CLIENTS,
    INSTRUCTION_FILES,
    SHARED_FILE,
    Client,
)
from spacekit.definitions.findings import DefinitionError
from spacekit.definitions.names import MEMORY, SPACE_FILE
from spacekit.definitions.sources.folder import is_space
from spacekit.definitions.space_file import ClientSettings

_CLAUDE = CLIENTS["claude"]
_MOVED = "What this file said is now in the Space, and is loaded from other files.\n"


class SyncPlan(NamedTuple):
    clients: list[Client]
    bound: list[BoundMemory]
    texts: list[MarkedText]
    """All that is generated."""
    replaced: list[tuple[str, MarkedText]]
    """The generated texts that change or go, each with its file."""
    warnings: list[str]

    def replace(self, path: str, found: Sequence[MarkedText], wanted: Sequence[MarkedText]) -> None:
        self.texts.extend(wanted)
        digests = {part.digest for part in wanted}
        self.replaced.extend((path, part) for part in found if part.digest not in digests)


class _SharedFileEditor:
    """Changes the block of a file that people write too. Every other line keeps its bytes."""

    def __init__(self, project: Project, path: str) -> None:
        self._project, self._path = project, path
        self._line_end = line_end_of(text := project.exact_text(path))
        self._before, self._after, self.parts, self.space = read_shared(path, text)
        self._has_place = self.parts is not None
        """Whether a block has its place, between `_before` and `_after`.

        One that has none goes at the end, after a line end of its own that goes with it again.
        """

    @property
    def own_text(self) -> str:
        """What people wrote."""
        return "".join(self._before + self._after)

    def take_out(self, added: AddedText) -> bool:
        """Remove a text, if it is there unchanged. A first block will take its place."""
        for lines in (self._before, self._after):
            if found := added.find(lines):
                if not self._has_place:
                    self._after[:0] = lines[found.stop :]
                    found, self._has_place = slice(found.start, None), True
                del lines[found]
                if not "".join(lines).strip() and self.parts is not None:
                    lines.clear()
                return True
        return False

    def put_back(self, text: str) -> None:
        """In the block's place, unless it is there already."""
        lines = lines_of(text)
        if AddedText.of(self._path, "", lines).find(self._before + self._after):
            return
        if self._after and lines and not lines[-1].endswith(("\r", "\n")):
            lines[-1] += self._line_end
        if self._before and not self._before[-1].endswith(("\r", "\n")):
            self._before[-1] += self._line_end
        self._before += lines
        self._has_place = False

    def save(self, parts: Sequence[MarkedText], keep_if_empty: bool) -> None:
        """With no `parts`, the block goes."""
        before, after = "".join(self._before), "".join(self._after)
        if parts:
            if before and not self._has_place:
                before += self._line_end
            block = block_text(self._project.space, parts).replace("\n", self._line_end)
            text = before + block + after
        elif self._has_place and self.parts is not None:
            is_gap = not after or before.endswith(self._line_end * 2)
            text = (before.removesuffix(self._line_end) if is_gap else before) + after
        else:
            text = before + after
        if text or keep_if_empty:
            self._project.set_exact_text(self._path, text)
        else:
            self._project.set_data(self._path, None)


def plan_sync(
    catalog: Catalog, project: Project, record: ClientsRecord, settings: ClientSettings | None
) -> SyncPlan:
    """This changes `project` and `record`, and writes nothing."""
    plan = SyncPlan([CLIENTS[name] for name in settings.use] if settings else [], [], [], [], [])
    agent = catalog.agent(settings.agent) if settings and settings.use else None
    if agent:
        _bind(catalog, agent, plan)
    added = AddedTexts(catalog, project, record, (one.memory.name for one in plan.bound))
    shared = generated.shared_parts(project, agent, plan.bound, plan.clients) if agent else []
    files = _InstructionFiles(project, record, added, plan, shared)
    files.plan()
    for client in CLIENTS.values():
        if client.rules_folder:
            _Rules(project, added, plan, client).plan(shared, files.claude_reads_shared_file())
    plan.warnings.extend(added.warnings)
    return plan


def _bind(catalog: Catalog, agent: Agent, plan: SyncPlan) -> None:
    for read in agent.reads:
        try:
            file = catalog.bound(agent, read.name)
            plan.bound.append(BoundMemory(read, file.value(), file.data or b""))
        except DefinitionError as error:
            if not read.optional:
                raise
            plan.warnings.append(f"The optional memory '{read.name}' is left out: {error}")


def _is_ours(project: Project, space: str | None) -> bool:
    """Whether text from `space` may be replaced: it is this Space, or is gone after `git mv`."""
    return space is None or space == project.space or not is_space(project.top / space)


class _InstructionFiles:
    """`AGENTS.md` and its like, which people write in too."""

    def __init__(
        self,
        project: Project,
        record: ClientsRecord,
        added: AddedTexts,
        plan: SyncPlan,
        shared: list[MarkedText],
    ) -> None:
        self._project, self._was_empty, self._added = project, record.was_empty, added
        self._plan, self._shared = plan, shared

    def plan(self) -> None:
        """Files that are links to one another are planned as the first of them."""
        by_target: dict[str, list[str]] = {}
        for path in INSTRUCTION_FILES:
            is_awaited = self._added.from_files(path.__eq__) and self._project.is_inside(path)
            if self._in_use(path) or is_awaited or self._project.text_if_readable(path) is not None:
                by_target.setdefault(self._project.target(path), []).append(path)
        for paths in by_target.values():
            file = _SharedFileEditor(self._project, paths[0])
            if any(map(self._in_use, paths)):
                self._fill(file, paths)
            elif _is_ours(self._project, file.space):
                self._restore(file, paths)

    def claude_reads_shared_file(self) -> bool:
        """Call after `plan`. A file that git ignores must not change what everyone gets."""
        project = self._project
        own = self._claude_files()
        if project.ignored(own) == own:
            return True
        is_link = project.target(SHARED_FILE) in map(project.target, own)
        return is_link or imports_shared_file(project.text_if_readable(_CLAUDE.own_files[0]) or "")

    def _claude_files(self) -> list[str]:
        return [one for one in _CLAUDE.own_files if self._project.text_if_readable(one) is not None]

    def _in_use(self, path: str) -> bool:
        return any(client.owns(path) for client in self._plan.clients)

    def _fill(self, file: _SharedFileEditor, paths: list[str]) -> None:
        path = paths[0]
        if not _is_ours(self._project, file.space):
            raise RefusedError(
                f"{path} has the generated text of the Space in {file.space}.",
                "A project has one Space for its clients. Uninstall them from that one first.",
            )
        if self._project.text(path) == "":
            self._was_empty[path] = ""
        added = self._added.from_files(paths.__contains__)
        had_import = imports_shared_file(self._project.text(path) or "")
        for one in filter(self._added.may_replace, added):
            # Only once: the same words may be written again on purpose. A file that is wholly as
            # it was, as after `git checkout`, is the exception.
            if not one.replaced or one.is_all_of(lines_of(self._project.text(path) or "")):
                one.replaced = file.take_out(one)
        parts = self._shared if path == SHARED_FILE else self._import(path, file, had_import)
        if not parts and any(one.replaced for one in added):
            parts = [MarkedText(self._project.in_space(SPACE_FILE), _MOVED)]
        self._save(file, path, parts)

    def _restore(self, file: _SharedFileEditor, paths: list[str]) -> None:
        for one in self._added.from_files(paths.__contains__):
            if one.replaced and (data := self._added.give_back(one)) is not None:
                file.put_back(data.decode("utf-8-sig"))
        self._save(file, paths[0], [])

    def _save(self, file: _SharedFileEditor, path: str, parts: list[MarkedText]) -> None:
        self._plan.replace(path, file.parts or (), parts)
        file.save(parts, keep_if_empty=path in self._was_empty)
        if not parts:
            self._was_empty.pop(path, None)

    def _import(self, path: str, file: _SharedFileEditor, had_import: bool) -> list[MarkedText]:
        if imports_shared_file(file.own_text):
            return []
        if path in _CLAUDE.own_files:
            is_wanted = self._claude_needs_import(path, file, had_import)
            line = f"@{'../' * path.count('/')}{SHARED_FILE}" if is_wanted else None
        else:
            line = next((one.import_line for one in self._plan.clients if one.owns(path)), None)
        return [MarkedText(self._project.in_space(SPACE_FILE), f"{line}\n")] if line else []

    def _claude_needs_import(self, path: str, file: _SharedFileEditor, had_import: bool) -> bool:
        """Without a file of its own, Claude Code reads the shared file, and from any folder."""
        project = self._project
        if not (file.own_text.strip() or self._added.from_files(path.__eq__)):
            return False
        own = self._claude_files()
        if project.ignored(own) == own or project.ignored([CLAUDE_RULE]):
            return own[:1] == [path]  # No rule of Claude Code's will have the text.
        return had_import and bool(_SharedFileEditor(project, SHARED_FILE).own_text.strip())


class _Rules:
    """One client's rules for certain paths. Each is a whole file."""

    def __init__(self, project: Project, added: AddedTexts, plan: SyncPlan, client: Client) -> None:
        self._project, self._added, self._plan, self._client = project, added, plan, client

    def plan(self, shared: list[MarkedText], claude_reads_shared_file: bool) -> None:
        found, in_use = self._generated(), self._client in self._plan.clients
        if in_use:
            self._delete_originals()
        wanted = self._wanted(found) if in_use else {}
        if in_use and self._client == _CLAUDE and not self._project.ignored([CLAUDE_RULE]):
            wanted |= self._for_all_paths(shared, claude_reads_shared_file)
        for path in sorted(found.keys() | wanted.keys()):
            self._plan_file(path, found.get(path), wanted.get(path))
        if not in_use:
            self._restore_originals()

    def _for_all_paths(
        self, shared: list[MarkedText], reads_shared_file: bool
    ) -> dict[str, MarkedText]:
        project, added = self._project, self._added.from_files(_CLAUDE.owns)
        origins = {project.in_space(MEMORY.path(one.memory)): one.path for one in added}
        parts = self._taken_from_claude(shared) if reads_shared_file else shared
        return {CLAUDE_RULE: generated.claude_rule(project, parts, origins)} if parts else {}

    def _taken_from_claude(self, shared: list[MarkedText]) -> list[MarkedText]:
        """The parts that came from Claude Code's files. In some folders it misses `AGENTS.md`."""
        project, target = self._project, self._project.target(SHARED_FILE)
        if any(
            project.is_inside(one) and project.target(one) == target for one in _CLAUDE.own_files
        ):
            return []
        taken = self._added.from_files(lambda path: _CLAUDE.owns(path) and path != SHARED_FILE)
        texts = {self._added.seed_of(one) for one in taken if one.replaced}
        return [part for part in shared if part.text.strip() in texts - {""}]

    def _generated(self) -> dict[str, MarkedText]:
        project, found = self._project, {}
        for path in project.rules_of(self._client):
            rule = (
                None if project.is_link(path) else read_rule(project.text_if_readable(path) or "")
            )
            if rule and self._is_from_this_space(rule.source):
                found[path] = rule
        return found

    def _is_from_this_space(self, source: str) -> bool:
        space = f"./{source}".partition(f"/{MEMORY.folder}/")[0].removeprefix("./")
        own = source.startswith(self._project.in_space(f"{MEMORY.folder}/"))
        return own or _is_ours(self._project, space)

    def _delete_originals(self) -> None:
        project = self._project
        for one in filter(self._added.may_replace, self._added.from_files(self._client.is_rule)):
            lines = lines_of(project.text_if_readable(one.path) or "")
            if one.is_all_of(lines) and not project.is_link(one.path):
                one.replaced = True
                project.set_data(one.path, None)

    def _restore_originals(self) -> None:
        for one in self._added.from_files(self._client.is_rule):
            if one.replaced and self._project.data(one.path) is None:
                self._project.set_data(one.path, self._added.give_back(one))

    def _wanted(self, found: Collection[str]) -> dict[str, MarkedText]:
        """The rule for each path. A rule that was added goes where its file was."""
        project, client, wanted = self._project, self._client, {}
        places = {
            one.memory: one.path
            for one in self._added.from_files(client.is_rule)
            if one.replaced and (one.path in found or project.data(one.path) is None)
        }
        rules = [one for one in self._plan.bound if one.is_rule]
        for rule, usual in zip(rules, _rule_paths(client, rules), strict=True):
            place = places.get(rule.memory.name)
            if not self._added.is_loaded_in_its_folder(rule, client):
                wanted[place or usual] = generated.rule_for(client, project, rule, bool(place))
        return wanted

    def _plan_file(self, path: str, found: MarkedText | None, wanted: MarkedText | None) -> None:
        self._plan.replace(path, [found] if found else [], [wanted] if wanted else [])
        if not found and self._project.data(path) is not None:
            raise RefusedError(
                f"{path} is in the way: it has no mark, so spacekit takes it for yours.",
                "Rename or delete it. Nothing was written.",
            )
        is_current = (
            found and wanted and (found.source, found.digest) == (wanted.source, wanted.digest)
        )
        # A current rule is left as a formatter may have laid it out, unless its mark is an old one.
        if not is_current or (found and found.stated_digest):
            self._project.set_text(path, wanted and rule_text(wanted))


def _rule_paths(client: Client, rules: Sequence[BoundMemory]) -> list[str]:
    """In one folder, with names that differ on every disk."""
    names = [one.memory.name for one in rules]
    stems = [re.sub(r"[^\w.-]+", "-", name.removesuffix(".instructions"))[:60] for name in names]
    taken = Counter(stem.casefold() for stem in stems)
    return [
        f"{client.rules_folder}/spacekit-{stem}"
        + (f"-{digest(name)[:6]}" if taken[stem.casefold()] > 1 else "")
        + client.rule_suffix
        for name, stem in zip(names, stems, strict=True)
    ]
