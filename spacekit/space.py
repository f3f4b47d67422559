"""`Space`, the front door."""

import os
import time
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from spacekit.core.errors import NotFoundError, RefusedError
from spacekit.core.times import GivenTime
from spacekit.definitions.agent import Agent
from spacekit.definitions.catalog import Catalog, given_name
from spacekit.definitions.findings import DefinitionError, Finding, errors
from spacekit.definitions.memory import Memory
from spacekit.definitions.names import AGENT
from spacekit.definitions.sources.folder import FolderSource, is_space
from spacekit.definitions.sources.location import source_at
from spacekit.definitions.sources.source import NoFiles
from spacekit.runtime.instance import Instance
from spacekit.runtime.recall.modes import SearchModes
from spacekit.runtime.request import (
    PLAIN_DELIVERY,
    Caller,
    Delivery,
    Paths,
    checked_cap,
    checked_paths,
    request_for,
)
from spacekit.runtime.runs.run import Run
from spacekit.runtime.runs.start import preview
from spacekit.runtime.tools.registry import granted
from spacekit.runtime.tools.tool import Tool
from spacekit.runtime.tracing.recorder import Listener
from spacekit.search.embedder import EmbedderChoice
from spacekit.store.drivers.location import database_at

if TYPE_CHECKING:
    from spacekit.admin.access.tokens import Tokens
    from spacekit.admin.entries.notebooks import Notebooks
    from spacekit.admin.entries.overlay_view import OverlayView
    from spacekit.admin.reports.insights import Insights
    from spacekit.admin.reports.sessions import Sessions
    from spacekit.admin.reports.traces import Traces
    from spacekit.admin.review import Review
    from spacekit.admin.store_admin import StoreAdmin
    from spacekit.authoring.case_results import CaseReport
    from spacekit.authoring.clients.install import Clients
    from spacekit.authoring.diff.blame import SeedLine
    from spacekit.authoring.diff.compare import Diff
    from spacekit.authoring.edit.editor import Editor
    from spacekit.authoring.pack import Packed
    from spacekit.authoring.validate.watch import Watcher
    from spacekit.authoring.vendoring.vendor import Vendor
    from spacekit.definitions.canvas import Canvas
    from spacekit.runtime.entries.before_write import BeforeWrite
    from spacekit.runtime.runs.async_run import AsyncRun
    from spacekit.runtime.runs.startup_checks import StartupChecks
    from spacekit.search.reranker import RerankerChoice


class Space:
    """One instance of a Space. It is safe to share between threads."""

    def __init__(self, instance: Instance) -> None:
        """Call `Space.open` instead."""
        self._instance = instance
        self._catalog = instance.catalog

    @classmethod
    def open(
        cls,
        path: str | os.PathLike[str],
        store: str | os.PathLike[str] | None = None,
        instance: str = "default",
        *,
        ref: str | None = None,
        digest: str | None = None,
        embedder: EmbedderChoice = None,
        clock: Callable[[], float] | None = None,
        before_write: "BeforeWrite | str | None" = None,
        reranker: "RerankerChoice" = None,
    ) -> "Space":
        """Open the Space in the folder or bundle `path`. The store is reached on first use.

        `store` is a SQLite file, a PostgreSQL URL or `":memory:"`. A folder has a default one.
        `ref` takes the files from a git commit. `digest` is the one that a bundle must have.
        `embedder` is the model of semantic search: a name, a folder, or your own object.
        `reranker` is the model of `rerank`, in the same forms.
        `clock` returns seconds since the epoch, as `time.time` does. `before_write` checks each
        write by an agent: a function, or by default the `module:function` in SPACEKIT_BEFORE_WRITE.
        """
        location = Path(os.path.realpath(os.path.expanduser(path)))
        folder = None if location.is_file() else location
        database = database_at(store, folder)
        source = source_at(location, ref=ref, digest=digest)
        if folder and not (is_space(folder) if ref is None else source.paths()):
            source.close()
            raise NotFoundError(
                f"{source.label} is not a Space: it is no bundle, and holds no memory/ or agents/.",
                "Check the path, or make a Space with `spacekit init`.",
            )
        clock = clock or (lambda: time.time())
        catalog = Catalog(source)
        return cls(Instance(instance, catalog, database, clock, embedder, before_write, reranker))

    @classmethod
    def open_store(cls, store: str | os.PathLike[str], instance: str = "default") -> "Space":
        """Open a store without the files of its Space, to read traces or to look after it."""
        database = database_at(store, None)
        return cls(Instance(instance, Catalog(NoFiles()), database, lambda: time.time()))

    @property
    def instance(self) -> str:
        return self._instance.name

    @property
    def label(self) -> str:
        """Where the files come from."""
        return self._catalog.source.label

    @property
    def editable(self) -> bool:
        """False for a bundle or a git ref, whose files never change."""
        return isinstance(self._catalog.source, FolderSource)

    def for_instance(self, name: str) -> "Space":
        """Another instance of this Space, in the same store. Close only the original."""
        return self if name == self.instance else Space(self._instance.sibling(name))

    def run(
        self,
        agent: str,
        context: Mapping[str, object] | None = None,
        inputs: Mapping[str, object] | None = None,
        *,
        session: str | None = None,
        notebook: str | None = None,
        on_event: Listener | None = None,
        prompt: bool = True,
        review: bool = False,
        paths: Paths = None,
        max_characters: int | None = None,
    ) -> Run:
        """Start a run of `agent`, on its files as they are now.

        `context` holds the values that memories are scoped by. Runs with one `session` id continue
        a conversation. A `notebook` takes the place of the usual overlay on the write set.
        `on_event` gets each event once it is committed. With `prompt=False` the run only serves
        calls. With `review`, its writes wait for a person. `paths` are the files that the run is
        about, for the read option of that name. `max_characters` caps the prompt.
        """
        caller = Caller(agent, context, session, notebook, review)
        delivery = Delivery(cap=checked_cap(max_characters))
        return self.run_for(caller, inputs, delivery, paths=paths, prompt=prompt, on_event=on_event)

    def run_for(
        self,
        caller: Caller,
        inputs: Mapping[str, object] | None = None,
        delivery: Delivery = PLAIN_DELIVERY,
        *,
        paths: Paths = None,
        prompt: bool = False,
        on_event: Listener | None = None,
    ) -> Run:
        """Internal: `run`, for spacekit's own commands and servers."""
        delivery = delivery._replace(paths=checked_paths(paths, self._catalog.source))
        request = request_for(self._catalog, caller, inputs, delivery)
        return Run(self._instance, request, prompt, on_event)

    def arun(
        self,
        agent: str,
        context: Mapping[str, object] | None = None,
        inputs: Mapping[str, object] | None = None,
        *,
        session: str | None = None,
        notebook: str | None = None,
        on_event: Listener | None = None,
        prompt: bool = True,
        review: bool = False,
        paths: Paths = None,
        max_characters: int | None = None,
    ) -> "AsyncRun":
        """`run` for asyncio: `async with space.arun(...) as run`. `on_event` runs in a thread."""
        from spacekit.runtime.runs.async_run import AsyncRun

        start = partial(self.run, agent, context, inputs, session=session, notebook=notebook)
        start = partial(start, paths=paths, max_characters=max_characters)
        return AsyncRun(partial(start, on_event=on_event, prompt=prompt, review=review))

    def preview(
        self,
        agent: str,
        context: Mapping[str, object] | None = None,
        inputs: Mapping[str, object] | None = None,
        *,
        session: str | None = None,
        paths: Paths = None,
        max_characters: int | None = None,
        entries: bool = True,
    ) -> str:
        """The prompt that a run would get now. This starts no run, and leaves no trace.

        With `entries=False` it needs no store, and tells the model that the entries are missing.
        """
        delivery = Delivery(checked_paths(paths, self._catalog.source), checked_cap(max_characters))
        request = request_for(self._catalog, Caller(agent, context, session), inputs, delivery)
        return preview(self._instance, request, entries)

    def overlay(
        self,
        memory: str,
        agent: str,
        context: Mapping[str, object] | None = None,
        *,
        session: str | None = None,
        notebook: str | None = None,
    ) -> "OverlayView":
        """The entries that `agent` has in `memory` for this context, to look at or change."""
        from spacekit.admin.entries.overlay_view import OverlayView

        request = request_for(self._catalog, Caller(agent, context, session, notebook))
        return OverlayView(self._instance, request, memory)

    def tools(self, agent: str) -> list[Tool]:
        """The tools that a run of `agent` would get, without starting one."""
        found = self._catalog.agent(agent)
        target = self._catalog.parse_memory(found.write) if found.write else None
        return granted(found, target.draft if target else None)

    def agent(self, name: str) -> Agent:
        """One agent's definition. Raises if its file is missing or has errors."""
        return self._catalog.agent(name)

    def memory(self, name: str) -> Memory:
        """One memory's definition. Raises if its file is missing or has errors."""
        return self._catalog.memory(name)

    def canvas(self) -> "Canvas":
        """Every agent and memory as the files are now, with who reads and writes what."""
        from spacekit.definitions.canvas import Canvas

        return Canvas.load(self._catalog)

    def validate(self) -> list[Finding]:
        """Every error and warning in the Space's files."""
        from spacekit.authoring.validate.checks import validate

        return validate(self._catalog)

    def check(self) -> None:
        """Raise now what a first request would: a bad file or hook, or no store or model."""
        if found := errors(self.validate()):
            raise DefinitionError(found)
        self.startup.check()
        reads = [read for agent in self.canvas().agents.values() for read in agent.reads]
        SearchModes(self._instance).try_model([read.mode for read in reads])
        if any(read.rerank for read in reads):
            from spacekit.search.reranker import checked_scores

            checked_scores(self._instance.reranker, "Is the model ready?", ["It is."])

    def insights(
        self, memory: str, *, since: GivenTime | None = None, min_scopes: int = 5, limit: int = 20
    ) -> "Insights":
        """Facts that recur, queries that found nothing, and passages that no search returned.

        A fact must be in `min_scopes` scope values. `limit` is for each list. Nothing is written.
        """
        from spacekit.admin.reports.insights import insights

        return insights(self._instance, memory, since, min_scopes, limit)

    def test(self, agent: str | None = None, keyword: str | None = None) -> "CaseReport":
        """Run the cases of one agent or of all, or only those with `keyword` in their name.

        Each has a store of its own in memory, so this Space's store is not touched.
        """
        from spacekit.cases.running import run_cases

        if agent is not None:  # One whose file has errors has failing cases.
            self._catalog.require(AGENT, agent, self._catalog.parse_agent)
        agents = None if agent is None else [given_name(AGENT, agent)]
        return run_cases(self._catalog, agents, keyword, self._instance.search_models)

    def watch(self, *, poll: bool = False, test: bool = True) -> "Watcher":
        """Reports on the Space's files: one at the start, then one after each change.

        With `test`, each has the results of the cases that the change affects.
        """
        from spacekit.authoring.validate.watch import Watcher

        return Watcher(self._catalog, poll, self._run_cases if test else None)

    def diff(self, old: str = "HEAD", new: str | None = None, *, runs: int | None = None) -> "Diff":
        """What the change from one git ref to another, or to the work tree, means for agents.

        `runs` also tries the inputs and queries of that many traced runs on both versions.
        """
        from spacekit.cases.comparing import diff_with_effects, last_runs

        folder = getattr(self._catalog.source, "root", None)
        if folder is None:
            raise RefusedError("A bundle has no history.", "Compare refs in the Space's folder.")
        asked = None if runs is None else last_runs(self._instance, runs)
        return diff_with_effects(folder, old, new, asked, self._instance.search_models)

    def blame(self, memory: str) -> "list[SeedLine]":
        """The commit, author and date of each line of a seed."""
        from spacekit.authoring.diff.blame import blame

        return blame(self._catalog, memory)

    def pack(self, output: str | os.PathLike[str], *, test: bool = True) -> "Packed":
        """Validate and `test` the Space, then write it to `output` as a reproducible bundle."""
        from spacekit.authoring.pack import pack

        return pack(self._catalog, Path(output), self._run_cases if test else None)

    def _run_cases(self, catalog: Catalog, agents: Iterable[str] | None) -> "CaseReport":
        from spacekit.cases.running import run_cases

        return run_cases(catalog, agents, None, self._instance.search_models)

    @cached_property
    def edit(self) -> "Editor":
        """Make small, validated changes to the Space's files."""
        from spacekit.admin.erasure.erase import DeletedMemory
        from spacekit.authoring.edit.editor import Editor

        return Editor(self._catalog, stored=DeletedMemory(self._instance))

    def edit_as(self, actor: str | None, *, needs_store: bool = True) -> "Editor":
        """Like `edit`, and each change to a file is traced as an action of this person.

        Without `needs_store`, no store is created for that, and one that fails is only logged.
        """
        from spacekit.admin.erasure.erase import DeletedMemory
        from spacekit.authoring.edit.editor import Editor
        from spacekit.runtime.tracing.audit import actor_name

        record = self.traces.record_edit if needs_store else self.traces.record_edit_if_possible
        actor = actor_name(actor) if needs_store else actor
        stored = DeletedMemory(self._instance, actor)
        return Editor(self._catalog, partial(record, actor=actor), stored)

    @cached_property
    def vendor(self) -> "Vendor":
        """The memories that this Space copies from others."""
        from spacekit.authoring.vendoring.vendor import Vendor

        return Vendor(self._catalog.source)

    @cached_property
    def clients(self) -> "Clients":
        """The coding agents of the Space's project: their settings and rule files."""
        from spacekit.authoring.clients.install import Clients

        return Clients(self._catalog, self.startup.context_for_clients)

    @cached_property
    def traces(self) -> "Traces":
        """This instance's runs and their events."""
        from spacekit.admin.reports.traces import Traces

        return Traces(self._instance)

    @cached_property
    def store(self) -> "StoreAdmin":
        """This instance's entries."""
        from spacekit.admin.store_admin import StoreAdmin

        return StoreAdmin(self._instance)

    @cached_property
    def review(self) -> "Review":
        """This instance's proposals: the writes that wait for a person."""
        from spacekit.admin.review import Review

        return Review(self._instance)

    @cached_property
    def sessions(self) -> "Sessions":
        """This instance's conversations, to read without starting a run."""
        from spacekit.admin.reports.sessions import Sessions

        return Sessions(self._instance)

    @cached_property
    def notebooks(self) -> "Notebooks":
        """This instance's notebooks."""
        from spacekit.admin.entries.notebooks import Notebooks

        return Notebooks(self._instance)

    @cached_property
    def tokens(self) -> "Tokens":
        """The bearer tokens of `spacekit serve` and `spacekit mcp --http`."""
        from spacekit.admin.access.tokens import Tokens

        return Tokens(self._instance)

    @cached_property
    def startup(self) -> "StartupChecks":
        """Internal: the checks that spacekit's own servers make before they listen."""
        from spacekit.runtime.runs.startup_checks import StartupChecks

        return StartupChecks(self._instance)

    def close(self) -> None:
        self._instance.close()

    def __enter__(self) -> "Space":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
