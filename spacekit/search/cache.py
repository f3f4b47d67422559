"""Keep the indexes that were used last, within a bound on their size."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping
from typing import Any, TypeVar

T = TypeVar("T")

CACHE_BYTES = 256 * 1024 * 1024
"""About how much one Space keeps, beyond its largest index and those of the last search."""


class IndexCache:
    """Each value has a `footprint`: about how many bytes it takes."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._kept: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._bytes = 0
        self._largest: Hashable = None
        """The key of the index that would be slowest to read again. No other pushes it out."""

    def get(self, key: Hashable, new: Callable[[], T]) -> T:
        with self._lock:
            index: T = self._kept.setdefault(key, (new(), 0))[0]
        return index

    def keep(self, used: Mapping[Hashable, Any]) -> None:
        """Note the size of the indexes that were just used, and drop others to stay in bounds."""
        with self._lock:
            for key, index in used.items():
                _, before = self._kept.pop(key, (None, 0))
                self._kept[key] = index, (size := index.footprint)
                self._bytes += size - before
            self._largest = max([self._largest, *used], key=self._size)
            while self._bytes - self._size(self._largest) > CACHE_BYTES:
                oldest = next(key for key in self._kept if key != self._largest)
                if oldest in used:
                    break
                self._bytes -= self._kept.pop(oldest)[1]

    def _size(self, key: Hashable) -> int:
        return self._kept[key][1] if key in self._kept else 0
