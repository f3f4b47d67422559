"""Check a whole Space: each file with the parser that runs use, then how the files agree."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import islice

from spacekit.authoring.validate.finding_spaces import find_misplaced, find_unloaded
from spacekit.authoring.vendoring.findings import vendor_findings, without_unused_copies
from spacekit.core import personal_data
from spacekit.definitions.agent import Agent
from spacekit.definitions.canvas import Canvas
from spacekit.definitions.catalog import Catalog, missing_memory
from spacekit.definitions.findings import (
    MOST_FINDINGS,
    TOP,
    FileError,
    FilePosition,
    Finding,
    errors,
)
from spacekit.definitions.markdown import code_lines
from spacekit.definitions.memory import Memory
from spacekit.definitions.names import AGENT, MEMORY, SPACE_FILE, FileKind
from spacekit.definitions.sources.source import Source
from spacekit.definitions.space_file import read_space_file

_CODE_SPAN = re.compile(r"(`++)[^`]*+\1")
# The look-behind follows the `@`, since a pattern that starts with a literal is many times faster.
_IMPORT = re.compile(r"@(?<!\S@)(?:[.~]{1,2}/[\w./-]*\w|[\w./-]{1,200}\.(?:mdc?|txt)\b(?!\.\w))")
_EMBED = re.compile(r"!\[\[[^\[\]\n]{1,200}\]\]")

_IN_EXAMPLES = {"email", "card"}
"""Examples are often pasted from real tickets, and then shipped."""

_LARGE_PROMPT = 200_000
"""Characters of instructions and seeds: about 50,000 tokens, paid for on every turn."""

_MOST_SUGGESTIONS = 50
"""How many missing memories get a "Did you mean", since each costs a pass over all names."""


def _unexpanded_imports(path: str, body: str, first_line: int) -> Iterator[Finding]:
    """`@AGENTS.md` as coding agents import a file, and `![[Note]]` as Obsidian embeds one."""
    patterns = [pattern for mark, pattern in (("@", _IMPORT), ("!", _EMBED)) if mark in body]
    if not any(pattern.search(body) for pattern in patterns):
        return
    code = code_lines(body)
    found = (
        (number, match)
        for number, line in enumerate(body.split("\n"))
        if number not in code
        for pattern in patterns
        for match in pattern.finditer(_CODE_SPAN.sub(lambda span: "`" * len(span[0]), line))
    )
    for number, match in islice(found, MOST_FINDINGS):
        yield Finding.at(
            path,
            FilePosition(first_line + number, match.start() + 1),
            "not-expanded",
            f"spacekit does not expand {match[0]}, so a model gets just these characters.",
            "Add that file as a memory and attach it. If this is only a mention, put it in "
            "backticks.",
        )


def _check_personal_data(memory: Memory) -> Iterator[Finding]:
    """The kinds that the memory refuses, and some kinds in any example."""
    refused = "The seed holds {}, which this memory refuses."
    for finding in _personal_data_in(memory, memory.refuse, refused):
        yield replace(finding, severity="error")
    if memory.kind == "examples":
        yield from _personal_data_in(
            memory, _IN_EXAMPLES - set(memory.refuse), "An example holds {}."
        )


def _personal_data_in(memory: Memory, kinds: Collection[str], message: str) -> Iterator[Finding]:
    for found in islice(personal_data.find(memory.seed, kinds), MOST_FINDINGS):
        line, column = FilePosition.of(memory.seed, found.start)
        yield Finding.at(
            memory.path,
            FilePosition(memory.seed_line + line - 1, column),
            "personal-data",
            message.format(personal_data.KINDS[found.kind]),
            "Replace it with a placeholder such as [customer]: seeds ship to every deployment.",
        )


def validate(catalog: Catalog) -> list[Finding]:
    """All findings of one Space, in order of path and line."""
    paths = catalog.source.paths()
    found = check_canvas(Canvas.load(catalog, paths))
    found += [*find_unloaded(catalog.source, paths), *find_misplaced(catalog.source.others())]
    if clients := read_space_file(catalog.source).clients:
        from spacekit.authoring.clients.globs import glob_findings

        found += glob_findings(catalog, clients)
    return with_space_file(catalog.source, found)


def with_space_file(source: Source, found: list[Finding]) -> list[Finding]:
    """The findings in order, with what `spacekit.toml` adds to them and takes away."""
    file = read_space_file(source)
    found = [*found, *file.findings, *vendor_findings(source, file.pins)]
    if file.clients and AGENT.path(file.clients.agent) not in source.paths():
        message = f"[clients] names the agent '{file.clients.agent}', which does not exist."
        help = "Name another, and run `spacekit install` again."
        found.append(Finding.at(SPACE_FILE, file.clients.where, "bad-setting", message, help))
    return sorted(without_unused_copies(found, file.pins))


def check_canvas(canvas: Canvas) -> list[Finding]:
    memories, agents = canvas.memories.values(), canvas.agents.values()
    between = [
        *_check_names(MEMORY, canvas.memory_files),
        *_check_names(AGENT, canvas.agent_files),
        *_check_renamed_from(memories),
        *_check_renamed_from(agents),
        *_check_missing(canvas),
        *(found for agent in agents for found in _check_prompt_size(canvas, agent)),
        *(found for memory in memories for found in _check_personal_data(memory)),
        *_check_imports(canvas),
    ]
    # What a broken agent binds is unknown, so advice on use could be wrong.
    if not any(errors(file.findings) for file in canvas.agent_files.values()):
        between += [found for memory in memories for found in _check_use(canvas, memory)]
    return canvas.findings + _not_silenced(canvas, between)


def check_bindings(canvas: Canvas) -> list[Finding]:
    """Each file's own findings, and the bindings that lead nowhere."""
    return canvas.findings + _not_silenced(canvas, _check_missing(canvas))


def _not_silenced(canvas: Canvas, findings: Iterable[Finding]) -> list[Finding]:
    ignored = {MEMORY.path(name): file.ignore for name, file in canvas.memory_files.items()}
    ignored |= {AGENT.path(name): file.ignore for name, file in canvas.agent_files.items()}
    return [finding for finding in findings if finding.code not in ignored[finding.path]]


def _check_imports(canvas: Canvas) -> Iterator[Finding]:
    for memory in canvas.memories.values():
        yield from _unexpanded_imports(memory.path, memory.seed, memory.seed_line)
    for agent in canvas.agents.values():
        yield from _unexpanded_imports(agent.path, agent.instructions, agent.locations["body"].line)


def _check_names(kind: FileKind, names: Iterable[str]) -> Iterator[Finding]:
    seen: dict[str, str] = {}
    for name in names:
        path = kind.path(name)
        try:
            if kind.name(name) != name:
                raise FileError("bad-name", "No binding can name this file.", "Rename it.")
        except FileError as error:
            yield error.finding(path)
        other = seen.setdefault(unicodedata.normalize("NFD", name).casefold(), path)
        if other != path:
            message = f"This name and {other} are the same file on macOS and Windows."
            help = "Rename one: they differ only in letter case or Unicode form."
            yield Finding.at(path, TOP, "name-collision", message, help)


def _check_renamed_from(values: Iterable[Memory | Agent]) -> Iterator[Finding]:
    """Two files that were renamed from one name would see, and could change, the same entries."""
    successors: dict[str, str] = {}
    for value in values:
        for old in value.renamed_from:
            if (other := successors.setdefault(old, value.path)) != value.path:
                message = f"{other} also says that it was renamed from '{old}'."
                where = value.locations["renamed_from"]
                yield Finding.at(value.path, where, "rename-conflict", message, "Keep it in one.")


def _check_missing(canvas: Canvas) -> Iterator[Finding]:
    absent = [
        (agent, name)
        for agent in canvas.agents.values()
        for name in agent.memories
        if name not in canvas.memory_files
    ]
    for number, (agent, name) in enumerate(absent):
        known = list(canvas.memory_files) if number < _MOST_SUGGESTIONS else []
        finding, read = missing_memory(agent, name, known), agent.read_of(name)
        if renamed := canvas.memory_once_named(name):
            finding = replace(finding, help=f"It was renamed. Bind '{renamed.name}' instead.")
        if read and read.optional and name != agent.write:
            message = f"The optional memory '{name}' does not exist, so each run will warn."
            finding = Finding.at(agent.path, read.where, "missing-optional", message, finding.help)
        yield finding


def _check_use(canvas: Canvas, memory: Memory) -> Iterator[Finding]:
    readers, writers = canvas.readers(memory.name), canvas.writers(memory.name)
    if not readers and not writers:
        name = memory.name if re.fullmatch(r"\w[\w./-]*", memory.name) else "MEMORY"
        help = f"Bind it with `spacekit attach AGENT {name}`, or delete it."
        yield Finding.at(memory.path, TOP, "unused-memory", "No agent uses this memory.", help)
    elif not readers:
        message = f"'{writers[0]}' writes to this memory, but no agent reads it."
        help = "Writing does not imply reading. Add it to an agent's `read`."
        yield Finding.at(memory.path, TOP, "never-read", message, help)
    elif "shared" not in memory.locations:
        pairs = ((reader, writer) for writer in writers for reader in readers if reader != writer)
        if pair := next(pairs, None):
            message = f"'{pair[0]}' reads this memory, but will not see what '{pair[1]}' remembers."
            help = "Set `shared: true` to show it, or `shared: false` if that is meant."
            yield Finding.at(memory.path, TOP, "not-shared", message, help)


def _check_prompt_size(canvas: Canvas, agent: Agent) -> Iterator[Finding]:
    seeds = {
        read.name: len(canvas.memories[read.name].seed)
        for read in agent.reads
        if read.for_paths(()).is_whole and read.name in canvas.memories
    }
    size = len(agent.instructions) + sum(seeds.values())
    if size > _LARGE_PROMPT:
        largest = max(seeds, key=seeds.__getitem__, default=None)
        yield Finding.at(
            agent.path,
            agent.where(largest) if largest else TOP,
            "large-prompt",
            f"The instructions and seeds come to {size:,} characters in every prompt.",
            f"Read large memories such as '{largest}' with `load: relevant` or `load: on-demand`."
            if largest
            else "Move reference text into a memory with `load: on-demand`.",
        )
