"""Which files git ignores. Such a file is one person's, and its text must not reach a commit."""

import os
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from spacekit.definitions.sources.folder import project_of
from spacekit.definitions.sources.repository import NoRepositoryError, Repository
from spacekit.store.database import batches


def ignored_among(files: Iterable[Path]) -> set[Path]:
    """Of files that exist, each by its own repository. A link counts with what it leads to."""
    by_top = defaultdict[Path, dict[str, list[Path]]](lambda: defaultdict(list))
    for file in files:
        for real in (file.absolute().parent.resolve() / file.name, file.resolve()):
            top = project_of(real.parent)
            by_top[top][real.relative_to(top).as_posix()].append(file)
    ignored = set[Path]()
    for top, by_path in by_top.items():
        for paths in batches(list(by_path)) if (top / ".git").exists() else ():
            listing = "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--", *paths
            with suppress(NoRepositoryError):
                for path in os.fsdecode(Repository(top).run(*listing)).split("\0"):
                    ignored.update(by_path.get(path, ()))
    return ignored
