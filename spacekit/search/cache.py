"""Keep the indexes that were used last, within a bound on their size."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping
from typing import Any, TypeVar

T = TypeVar("T")

CACHE_BYTES = 256 * 1024 * 1024
"""About how much one Space keeps, beyond what the searches under way need."""


class IndexCache:
    """Each value has a `footprint`: about how many bytes it takes."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._kept: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._bytes = 0

    def get(self, key: Hashable, new: Callable[[], T]) -> T:
        with self._lock:
            index: T = self._kept.setdefault(key, (new(), 0))[0]
        return index

    def keep(self, used: Mapping[Hashable, Any]) -> None:
        """Note the size of the indexes that were just used, and drop others to make room."""
        with self._lock:
            for key, index in used.items():
                _, before = self._kept.pop(key, (None, 0))
                self._kept[key] = index, (size := index.footprint)
                self._bytes += size - before
            while self._bytes > CACHE_BYTES and len(self._kept) > len(used):
                self._bytes -= self._kept.popitem(last=False)[1][1]
