"""How a job that deletes or exports reports its records."""

from collections.abc import Iterable, Mapping


class Counts(dict[str, int]):
    """How many records of each kind a job took."""

    def __init__(self, counts: Mapping[str, int], warnings: Iterable[str] = ()) -> None:
        super().__init__(counts)
        self.warnings = list(warnings)
        """What the job may have missed. Each is also logged to `spacekit`."""
