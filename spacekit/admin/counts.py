"""How a job that erases, exports or imports reports its records."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True, eq=False)
class Counts(Mapping[str, int]):
    """How many records of each kind a job took, as in `counts["entries"]`."""

    by_kind: dict[str, int]
    warnings: list[str] = field(default_factory=list)
    """What the job may have missed. Each is also logged to `spacekit`."""

    def __getitem__(self, kind: str) -> int:
        return self.by_kind[kind]

    def __iter__(self) -> Iterator[str]:
        return iter(self.by_kind)

    def __len__(self) -> int:
        return len(self.by_kind)
