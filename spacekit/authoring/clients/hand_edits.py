"""Tell a hand edit of generated text from text that is only stale.

A text is no edit if `sync` has written it in this clone, or would from the Space as it is or was.
A digest beside the text would tell that too, but two branches would conflict on it.
"""

from collections.abc import Callable, Collection, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from spacekit.atomic_files import write_atomically
from spacekit.authoring.clients.project import Project
from spacekit.definitions.catalog import Catalog
from spacekit.definitions.names import KINDS, SPACE_FILE, STATE_FOLDER
from spacekit.definitions.sources.location import source_at
from spacekit.definitions.sources.worktrees import git_place
from spacekit.errors import SpacekitError

_MOST_KEPT = 5_000
_MOST_COMMITS = 10


class EarlierTexts:
    """By the digests of their parts."""

    def __init__(self, project: Project) -> None:
        self._project, self._root = project, project.top / project.space
        place = git_place(project.top)
        is_ours = place and place.top == project.top
        folder = place.common if place and is_ours else self._root / STATE_FOLDER
        self._file = Path(folder, "spacekit-synced")

    def never_generated(
        self,
        digests: Collection[str],
        paths: Collection[str],
        generate: Callable[[Catalog], Collection[str]],
    ) -> set[str]:
        """Those of the `digests`, of texts in the files `paths`, that people must have written."""
        unknown = set(digests).difference(self._written())
        for version in self._likely_versions(paths) if unknown else ():
            # The Space may have been broken or elsewhere then.
            with suppress(SpacekitError), closing(source_at(self._root, **version)) as source:
                unknown.difference_update(generate(Catalog(source)))
            if not unknown:
                break
        return unknown

    def note(self, digests: Collection[str]) -> None:
        """Call before the texts are written."""
        if not set(digests) <= set(written := self._written()):
            kept = [one for one in written if one not in digests][-_MOST_KEPT:]
            self._file.parent.mkdir(exist_ok=True)
            write_atomically(self._file, "\n".join([*kept, *digests]).encode())

    def _written(self) -> list[str]:
        try:
            return self._file.read_text(encoding="ascii", errors="replace").split()
        except FileNotFoundError:
            return []

    def _likely_versions(self, paths: Collection[str]) -> Iterator[dict[str, Any]]:
        """The folder, the index, and the commits that last changed these files or the Space."""
        yield from ({}, {"staged": True})
        sources = map(self._project.in_space, (SPACE_FILE, *(kind.folder for kind in KINDS)))
        commits = []
        for some in (list(map(self._project.target, paths)), list(sources)):
            commits += self._project.last_commits(some, _MOST_COMMITS)
        yield from ({"ref": commit} for commit in dict.fromkeys(commits))
