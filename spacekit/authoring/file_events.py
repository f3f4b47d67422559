"""File system events. They say where to look; only a file's content says whether it changed."""

import logging
import queue
from collections.abc import Mapping
from pathlib import Path

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import BaseObserver

log = logging.getLogger("spacekit")

EVERYTHING = Path()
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


class FileEvents(events.FileSystemEventHandler):
    """A queue of the paths that the system reports as changed. While `polling`, none are."""

    def __init__(self, polling: bool) -> None:
        self.polling = polling
        self._queue: queue.SimpleQueue[Path] = queue.SimpleQueue()
        self._observer: BaseObserver | None = None

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        for path in filter(None, (event.src_path, event.dest_path)):
            self._queue.put(EVERYTHING if event.is_directory else Path(str(path)))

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
        self._queue.put(EVERYTHING)

    def stop(self) -> None:
        observer, self._observer = self._observer, None
        if observer:
            observer.stop()
            observer.join()
