"""An agent file's instructions and bindings."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from spacekit.core import limits
from spacekit.core.text import did_you_mean, digest
from spacekit.definitions.content import check_misplaced, check_uncut_description
from spacekit.definitions.document import Document
from spacekit.definitions.findings import TOP, FilePosition, Report
from spacekit.definitions.globs import any_matches, globs_in, number_of_forms, problem_with
from spacekit.definitions.memory import OVERLAY_KEYS
from spacekit.definitions.names import AGENT, MEMORY
from spacekit.definitions.settings import Settings, fold
from spacekit.definitions.yaml_nodes import Node

Load = Literal["full", "relevant", "on-demand", "auto"]
Mode = Literal["keyword", "semantic", "hybrid"]
LOADS: tuple[Load, ...] = ("auto", "full", "relevant", "on-demand")
MODES: tuple[Mode, ...] = ("keyword", "semantic", "hybrid")
TOOLS = ("remember", "recall", "forget", "files")
KEYS = ("description", "inputs", "memory", "model", "renamed_from", "spacekit")
MEMORY_KEYS = ("read", "write", "tools", "keep_inputs_days")
READ_KEYS = (
    "name",
    "load",
    "budget",
    "optional",
    "mode",
    "limit",
    "threshold",
    "fields",
    "rerank",
    "paths",
)
_MAX_WEIGHT = 1000

_SUGGESTIONS = 5
"""How many of a file's errors get a "Did you mean", since each costs a pass over all inputs."""


@dataclass(frozen=True)
class Read:
    """One memory of a read set, with its read options."""

    name: str
    load: Load = "auto"
    budget: int = 32_000
    optional: bool = False
    mode: Mode | None = None
    """None is `hybrid`, or `keyword` while the default model cannot be had."""
    limit: int = 3
    threshold: float = 0.0
    fields: tuple[tuple[str, float], ...] = ()
    where: FilePosition = field(default=TOP, compare=False, repr=False)
    rerank: bool = False
    paths: tuple[str, ...] = ()
    """Globs. With any, the memory is loaded only for a run that has a path which matches."""

    def for_paths(self, paths: Sequence[str]) -> "Read":
        """The read as a run with these paths has it."""
        if not self.paths or any_matches(self.paths, paths):
            return self
        return replace(self, load="on-demand")

    @property
    def is_whole(self) -> bool:
        """Whether a prompt has the whole seed, and every entry while those fit the budget."""
        return self.load in ("full", "auto")


@dataclass(frozen=True)
class Agent:
    """One `agents/<name>.agent.md`."""

    name: str
    description: str | None
    inputs: tuple[str, ...]
    model: str | None
    reads: tuple[Read, ...]
    write: str | None
    tools: tuple[str, ...]
    renamed_from: tuple[str, ...]
    instructions: str = field(repr=False)
    digest: str = field(compare=False)
    """The SHA-256 of the whole file, with `\\n` line ends."""
    locations: dict[str, FilePosition] = field(compare=False, repr=False)
    """Where `write` and `renamed_from` stand in the file, and where the `body` starts."""
    keep_inputs_days: int = limits.INPUT_DAYS
    """How long the trace keeps its runs' inputs and queries."""
    keeps_hook_inputs: bool = False
    """Whether its file sets `keep_inputs_days`. If not, a hook keeps no prompt of its user."""

    @property
    def names(self) -> tuple[str, ...]:
        """Its name, then the earlier ones under which entries may be stored."""
        return (self.name, *self.renamed_from)

    @property
    def path(self) -> str:
        return AGENT.path(self.name)

    @property
    def memories(self) -> tuple[str, ...]:
        """The names of the read set, then the write set."""
        names = [read.name for read in self.reads] + ([self.write] if self.write else [])
        return tuple(dict.fromkeys(names))

    @property
    def reads_write_set(self) -> bool:
        return any(read.name == self.write for read in self.reads)

    def read_of(self, memory: str) -> Read | None:
        return next((read for read in self.reads if read.name == memory), None)

    def where(self, memory: str) -> FilePosition:
        """Where the file binds `memory`."""
        read = self.read_of(memory)
        return read.where if read else self.locations["write"]


def read_agent(name: str, document: Document, report: Report) -> Agent:
    settings = Settings(report, document.header, KEYS)
    settings.read_reserved()
    check_misplaced(document, ("memory", "inputs", "renamed_from"), report)
    check_uncut_description(document, settings.written("description"), report)
    _check_misplaced_keys(document.header, report)
    inputs = settings.words("inputs")
    memory = Settings(report, settings.node("memory"), MEMORY_KEYS, within="`memory:`")
    reads, write = _reads(memory, inputs), _write(memory)
    input_days = memory.whole("keep_inputs_days", 0, limits.RETENTION_DAYS)
    return Agent(
        name=name,
        description=settings.text("description"),
        inputs=inputs,
        model=settings.text("model"),
        reads=reads,
        write=write,
        tools=_tools(memory, reads, write),
        renamed_from=settings.renamed_from(AGENT),
        instructions=document.body,
        digest=digest(document.text),
        keep_inputs_days=limits.INPUT_DAYS if input_days is None else input_days,
        keeps_hook_inputs=input_days is not None,
        locations={
            "body": FilePosition(document.body_line),
            "write": next((node.where for node in memory.items("write")), TOP),
            **{key: settings.where(key) for key in ["renamed_from"] if key in settings},
        },
    )


def _check_misplaced_keys(header: Node, report: Report) -> None:
    """Settings that belong elsewhere would pass for the author's own keys."""
    for key, pair in header.pairs.items():
        if fold(key) in ("read", "write", "memories"):
            message = f"'{key}' has no effect at the top level."
            help = "Bindings go under `memory:`, as indented `read:` and `write:` lines."
        elif fold(key) in map(fold, OVERLAY_KEYS):
            message = f"'{key}' has no effect in an agent's file."
            help = "Set it in the memory's file, so that all its readers and writers agree."
        else:
            continue
        report.add(pair.key, "mistyped-setting", message, help)


def _reads(memory: Settings, inputs: tuple[str, ...]) -> tuple[Read, ...]:
    reads: dict[str, Read] = {}
    for node in memory.items("read"):
        read = _read(memory, node, inputs)
        if read and (earlier := reads.setdefault(read.name, read)) is not read:
            message = f"'{read.name}' is read twice, here and on line {earlier.where.line}."
            memory.report.add(read.where, "duplicate-key", message, "Keep one of them.")
    globs = (glob for read in reads.values() for glob in read.paths if not problem_with(glob))
    if sum(map(number_of_forms, globs)) > limits.AGENT_GLOB_FORMS:
        message = f"The globs of this file give more than {limits.AGENT_GLOB_FORMS:,} forms."
        memory.report.add(memory.where("read"), "limit", message, "Use `*` in place of braces.")
    return tuple(reads.values())


def _read(memory: Settings, node: Node, inputs: tuple[str, ...]) -> Read | None:
    if not isinstance(node.value, dict):
        name = memory.file_name("read", node, MEMORY)
        return Read(name, where=node.where) if name else None
    options = Settings(memory.report, node, READ_KEYS, within="A `read` item")
    if not (named := options.node("name")):
        message, help = "This `read` item names no memory.", "Start it with `- name: MEMORY`."
        memory.report.add(node.where, "bad-setting", message, help)
        return None
    budget = options.whole("budget", 0, limits.BUNDLE_BYTES)
    read = Read(
        name=options.file_name("name", named, MEMORY) or "",
        load=options.choice("load", LOADS),
        budget=Read.budget if budget is None else budget,
        optional=options.flag("optional"),
        mode=options.choice("mode", MODES) if options.node("mode") else None,
        limit=options.whole("limit", 1, limits.HITS) or Read.limit,
        threshold=options.number("threshold", 1) or 0.0,
        fields=_fields(options, inputs),
        where=named.where,
        rerank=options.flag("rerank"),
        paths=_globs(options),
    )
    return read if read.name else None


def _globs(options: Settings) -> tuple[str, ...]:
    help = 'Write it as `paths: ["**/*.go", "go.mod"]`.'
    for node in options.items("paths"):
        if not (globs := globs_in([node])):
            options.reject("paths", "a list of globs", help, node)
        for problem in filter(None, map(problem_with, globs)):
            options.report.add(node.where, "bad-setting", problem, help)
    return globs_in(options.items("paths"))


def _fields(options: Settings, inputs: tuple[str, ...]) -> tuple[tuple[str, float], ...]:
    if not (node := options.node("fields")):
        return ()
    if not isinstance(node.value, dict):
        help = "Write it as `fields: {question: 1, product: 0.3}`."
        options.reject("fields", "a mapping of inputs to weights", help)
        return ()
    weights = {}
    for name, pair in node.value.items():
        weights[name] = options.number(name, _MAX_WEIGHT, pair.node)
        if name not in inputs:
            message = f"'fields' weighs '{name}', which is not one of this agent's inputs."
            near = inputs if options.report.fatal < _SUGGESTIONS else ()
            help = did_you_mean(name, near, "Declare it under `inputs:`.")
            options.report.add(pair.key, "unknown-input", message, help)
    if set(weights.values()) == {0}:
        options.reject("fields", "more than zero for some input", "Raise one weight.")
    return tuple((name, weight or 0.0) for name, weight in weights.items())


def _write(memory: Settings) -> str | None:
    targets = memory.items("write")
    if len(targets) > 1:
        memory.report.add(
            targets[1].where,
            "multiple-writes",
            f"An agent writes to at most one memory, and this one names {len(targets)}.",
            "Keep one write target. The others can be read.",
        )
    return memory.file_name("write", targets[0], MEMORY) if targets else None


def _tools(memory: Settings, reads: tuple[Read, ...], write: str | None) -> tuple[str, ...]:
    possible = {
        "remember": bool(write),
        "recall": bool(reads),
        "forget": bool(write),
        "files": bool(write or reads),
    }
    if not memory.node("tools"):
        granted = {"remember", "recall"}
    else:
        granted = set()
        for node in memory.items("tools"):
            tool = memory.pick("tools", node, TOOLS)
            if tool and not possible[tool]:
                needs = "read" if tool == "recall" else "write"
                message = f"The tool '{tool}' needs a {needs} set, and this agent has none."
                help = f"Add `{needs}:`, or take the tool out."
                memory.report.add(node.where, "bad-setting", message, help)
            granted.add(tool or "")
    for read in reads:
        if read.load == "on-demand" and not granted & {"recall", "files"}:
            message = f"'{read.name}' is loaded on demand, but the agent has no tool to read it."
            memory.report.add(read.where, "bad-setting", message, "Add `recall` to `tools`.")
    return tuple(tool for tool in TOOLS if tool in granted and possible[tool])
