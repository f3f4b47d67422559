"""The passages that a change gives to cases and runs, or takes. `spacekit.trials` finds them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from spacekit.definitions.catalog import Catalog


@dataclass(frozen=True)
class MovedPassage:
    """A passage of a seed that only one of two versions gives."""

    change: Literal["gained", "lost"]
    through: Literal["prompt", "recall"]
    id: str
    """As a hit's, in the version that gives it."""
    headings: tuple[str, ...]
    text: str


@dataclass(frozen=True)
class CaseEffect:
    """A case, as the newer version has it, that gets other passages or has another outcome."""

    agent: str
    name: str
    passed_before: bool
    passes: bool
    passages: tuple[MovedPassage, ...]


@dataclass(frozen=True)
class RunsPassage(MovedPassage):
    runs: tuple[str, ...]
    """The ids of the runs that gain or lose it, newest first."""


@dataclass(frozen=True)
class RunsEffect:
    """It holds runs' ids and seeds' text, and nothing that a user said."""

    tried: int
    different: tuple[str, ...]
    """The runs that would get other passages."""
    not_tried: tuple[str, ...]
    """Those whose agent or memory is missing or broken in one of the versions."""
    passages: tuple[RunsPassage, ...]
    """Those of the most runs first."""


class Versions(NamedTuple):
    old: Catalog
    new: Catalog
    affected: Mapping[str, str]
    """The agents that the change reaches, each with its name in the older version."""
    memory_renames: Mapping[str, str]
    """From the older name to the newer."""


FindEffects = Callable[[Versions], tuple[tuple[CaseEffect, ...], RunsEffect | None]]
