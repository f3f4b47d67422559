"""Report on a Space at the start, and again after each change.

File system events say where to look. Only a file's content says whether it changed.
"""

import logging
import math
import os
import queue
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import BaseObserver

from spacekit.authoring.case_results import CaseResult, RunCases
from spacekit.authoring.validate.checks import check_canvas, with_space_file
from spacekit.authoring.validate.finding_spaces import find_misplaced, find_unloaded
from spacekit.core.errors import SpacekitError
from spacekit.definitions.canvas import Canvas
from spacekit.definitions.cases import CASES, agents_with_cases, read_cases
from spacekit.definitions.catalog import Catalog
from spacekit.definitions.findings import FileError, Finding
from spacekit.definitions.names import AGENT, KINDS, MEMORY, SPACE_FILE, is_hidden_or_temporary
from spacekit.definitions.sources.folder import FolderSource

log = logging.getLogger("spacekit")

_EVERYTHING = Path()
"""Reported in place of a path when any file may have changed, or a watch may have been lost."""

# Opening and closing a file raise events too, so our own reads would wake us.
_CHANGES: list[type[events.FileSystemEvent]] = [
    events.FileCreatedEvent,
    events.FileModifiedEvent,
    events.FileMovedEvent,
    events.FileDeletedEvent,
    events.DirCreatedEvent,
    events.DirMovedEvent,
    events.DirDeletedEvent,
]

_QUIET_SECONDS = 0.15
"""How long no event must come for a burst of changes, such as a branch switch, to be over."""
_LONGEST_BURST_SECONDS = 3.0
_TICK_SECONDS = 0.5
_LISTING_PAUSE = 50
"""The pause between two listings of the Space's files, as a multiple of the time one took."""


@dataclass(frozen=True)
class WatchedChange:
    path: str
    change: Literal["added", "changed", "removed"]


@dataclass(frozen=True)
class WatchReport:
    changes: tuple[WatchedChange, ...]
    """The files that changed since the last report. Empty in the first report."""
    agents: tuple[str, ...]
    """The agents that the changes affect. The first report names every agent."""
    findings: tuple[Finding, ...]
    """All of the Space's findings, not only new ones."""
    cases: tuple[CaseResult, ...] = ()
    """The cases of those agents, run again."""

    def as_dict(self) -> dict[str, Any]:
        return asdict(self) | {"cases": [case.as_dict() for case in self.cases]}


class _Folder(NamedTuple):
    recursive: bool
    inode: int
    """Tells when another folder has taken this name, since a watch stays with the old one."""


class _SpaceState(NamedTuple):
    canvas: Canvas
    paths: list[str]
    contents: dict[str, bytes | None]
    findings: tuple[Finding, ...]

    def differs_from(self, other: "_SpaceState") -> bool:
        return (self.contents, self.findings) != (other.contents, other.findings)


class _FileEvents(events.FileSystemEventHandler):
    """A queue of the paths that the system reports as changed. While `polling`, none are."""

    def __init__(self, polling: bool) -> None:
        self.polling = polling
        self._queue: queue.SimpleQueue[Path] = queue.SimpleQueue()
        self._observer: BaseObserver | None = None

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        for path in filter(None, (event.src_path, event.dest_path)):
            self._queue.put(_EVERYTHING if event.is_directory else Path(str(path)))

    def listen(self, folders: Mapping[Path, bool]) -> None:
        """Watch these folders afresh, each with its subfolders if it maps to True."""
        self.stop()
        if self.polling:
            return
        self._observer = Observer()
        self._observer.start()
        for folder, recursive in folders.items():
            try:
                self._observer.schedule(
                    self, str(folder), recursive=recursive, event_filter=_CHANGES
                )
            except (FileNotFoundError, NotADirectoryError):
                self.wake()
            except OSError as error:
                log.warning("Cannot watch for changes (%s), so polling instead.", error.strerror)
                self.polling = True
                self.stop()
                return

    def get(self, timeout: float) -> Path | None:
        try:
            return self._queue.get(timeout=max(timeout, 0))
        except queue.Empty:
            return None

    def wake(self) -> None:
        self._queue.put(_EVERYTHING)

    def stop(self) -> None:
        observer, self._observer = self._observer, None
        if observer:
            observer.stop()
            observer.join()


class Watcher:
    """Iterate over it for reports, or call `next`. Any thread may close it."""

    def __init__(
        self, catalog: Catalog, poll: bool = False, run_cases: RunCases | None = None
    ) -> None:
        if not isinstance(catalog.source, FolderSource):
            message = f"{catalog.source.label} never changes, so there is nothing to watch."
            raise SpacekitError(message, "Watch the Space's folder instead.")
        self._catalog, self._source = catalog, catalog.source
        self._run_cases = run_cases
        self._events = _FileEvents(poll)
        self._lock = threading.RLock()
        self._closed = False
        self._reported: _SpaceState | None = None
        self._links: dict[Path, list[str]] = {}
        self._folders: dict[Path, _Folder] = {}
        self._misplaced: list[Finding] = []
        self._scan_seconds = self._next_listing = 0.0

    def next(self, timeout: float | None = None) -> WatchReport | None:
        """The next report, or None once it is closed or after `timeout` seconds."""
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        with self._lock:
            while not self._closed:
                before = self._reported
                state = self._wait(before, deadline) if before else self._read_all()
                self._reported = state
                if before is None:
                    return self._tested(
                        WatchReport((), tuple(state.canvas.agent_files), state.findings), state
                    )
                if state.differs_from(before):
                    return self._tested(_report(before, state), state)
                if time.monotonic() >= deadline:
                    break
        return None

    def close(self) -> None:
        self._closed = True
        self._events.wake()
        with self._lock:
            self._events.stop()

    def __iter__(self) -> Iterator[WatchReport]:
        return iter(self.next, None)

    def __enter__(self) -> "Watcher":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _tested(self, report: WatchReport, state: _SpaceState) -> WatchReport:
        """A case is affected by its agent, and by any agent that writes its `given` entries."""
        affected, agents = set(report.agents), []
        for agent in agents_with_cases(state.paths) if self._run_cases else ():
            if agent in affected or any(
                given.agent in affected
                for case in read_cases(self._source, agent).cases
                for given in case.given
            ):
                agents.append(agent)
        if not (self._run_cases and agents):
            return report
        return replace(report, cases=self._run_cases(self._catalog, agents).cases)

    def _wait(self, before: _SpaceState, deadline: float) -> _SpaceState:
        pause = max(_TICK_SECONDS, 10 * self._scan_seconds if self._events.polling else 0)
        file = self._events.get(min(pause, deadline - time.monotonic()))
        if self._closed:
            return before
        if self._events.polling:
            return self._poll(before)
        if file is None:
            return self._read_all() if self._changed_unwatched(before) else before
        touched, end = {file}, time.monotonic() + _LONGEST_BURST_SECONDS
        while time.monotonic() < end and (file := self._events.get(_QUIET_SECONDS)):
            touched.add(file)
        return self._reread(touched, before)

    def _changed_unwatched(self, before: _SpaceState) -> bool:
        """Look for changes that raise no event: a replaced folder, or files in unwatched ones.

        A Space may hold a whole project, too large to watch, so it is listed now and then.
        """
        if self._wanted_folders() != self._folders:
            return True
        if (start := time.monotonic()) < self._next_listing:
            return False
        paths = _without_hidden(self._source.paths())
        found = paths, sorted(find_misplaced(self._source.others())), self._link_targets(paths)
        self._next_listing = start + _LISTING_PAUSE * (time.monotonic() - start)
        return found != (before.paths, self._misplaced, self._links)

    def _poll(self, before: _SpaceState) -> _SpaceState:
        state, end = self._read_all(), time.monotonic() + _LONGEST_BURST_SECONDS
        while state.differs_from(before) and time.monotonic() < end:
            time.sleep(_QUIET_SECONDS)
            before, state = state, self._read_all()
        return state

    def _reread(self, touched: set[Path], before: _SpaceState) -> _SpaceState:
        """Read only the `touched` files again, unless files or folders came, went or moved."""
        root = self._source.root
        inside = {one.relative_to(root).as_posix() for one in touched if one.is_relative_to(root)}
        relevant = {path for path in inside if not is_hidden_or_temporary(path)}
        layout_changed = (
            _EVERYTHING in touched
            or SPACE_FILE in relevant
            or any(find_misplaced(path for path in relevant if "/" not in path))
            or any(os.path.islink(root / path) for path in relevant)
            or _without_hidden(self._source.paths()) != before.paths
            or self._changed_unwatched(before)
        )
        if layout_changed:
            return self._read_all()
        relevant.update(link for file in touched for link in self._links.get(file, ()))
        if relevant.isdisjoint(before.paths):
            return before
        memories, agents = dict(before.canvas.memory_files), dict(before.canvas.agent_files)
        for path in relevant:
            if (name := MEMORY.name_of(path)) and (memory := self._catalog.parse_memory(name)):
                memories[name] = memory
            if (name := AGENT.name_of(path)) and (agent := self._catalog.parse_agent(name)):
                agents[name] = agent
        return self._state(Canvas(memories, agents), before.paths)

    def _read_all(self) -> _SpaceState:
        start = time.monotonic()
        if not self._events.polling:
            self._links = self._link_targets(_without_hidden(self._source.paths()))
            self._folders = self._wanted_folders()
            # Listen before reading, so that no change falls between the two.
            self._events.listen({path: folder.recursive for path, folder in self._folders.items()})
        self._misplaced = sorted(find_misplaced(self._source.others()))
        paths = _without_hidden(self._source.paths())
        state = self._state(Canvas.load(self._catalog, paths), paths)
        self._scan_seconds = time.monotonic() - start
        return state

    def _link_targets(self, paths: list[str]) -> dict[Path, list[str]]:
        root = self._source.root
        links: dict[Path, list[str]] = {}
        for path in paths:
            real = Path(os.path.realpath(root / path))
            if real != root / path and real.is_relative_to(root):
                links.setdefault(real, []).append(path)
        return links

    def _wanted_folders(self) -> dict[Path, _Folder]:
        root = self._source.root
        folders = dict.fromkeys([root, *(target.parent for target in self._links)], False)
        folders |= {Path(os.path.realpath(root / kind.folder)): True for kind in KINDS}
        wanted = {}
        for folder, recursive in folders.items():
            with suppress(OSError):
                if folder.is_relative_to(root) and folder.is_dir():
                    wanted[folder] = _Folder(recursive, folder.stat().st_ino)
        return wanted

    def _state(self, canvas: Canvas, paths: list[str]) -> _SpaceState:
        contents = {MEMORY.path(name): file.data for name, file in canvas.memory_files.items()}
        contents |= {AGENT.path(name): file.data for name, file in canvas.agent_files.items()}
        extra = find_unloaded(self._source, (path for path in paths if path not in contents))
        findings = [*check_canvas(canvas), *extra, *self._misplaced]
        findings = with_space_file(self._source, findings)
        for path in (SPACE_FILE, *filter(CASES.name_of, paths)):
            with suppress(FileError):  # That is among the findings.
                if (data := self._source.read(path)) is not None:
                    contents[path] = data
        return _SpaceState(canvas, paths, contents, tuple(findings))


def _without_hidden(paths: list[str]) -> list[str]:
    return [path for path in paths if not is_hidden_or_temporary(path)]


def _report(before: _SpaceState, after: _SpaceState) -> WatchReport:
    old, new = before.contents, after.contents
    changes = tuple(
        WatchedChange(
            path, "added" if path not in old else "removed" if path not in new else "changed"
        )
        for path in sorted(old.keys() | new.keys())
        if (path in old, old.get(path)) != (path in new, new.get(path))
    )
    agents = {
        name for one in changes for kind in (AGENT, CASES) if (name := kind.name_of(one.path))
    }
    for memory in filter(None, (MEMORY.name_of(change.path) for change in changes)):
        for canvas in (before.canvas, after.canvas):
            agents.update(canvas.readers(memory), canvas.writers(memory))
    return WatchReport(changes, tuple(sorted(agents)), after.findings)
