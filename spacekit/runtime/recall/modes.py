"""Which mode a read searches in. One that names none must also work without the model."""

import time
from typing import TYPE_CHECKING

from spacekit.core.errors import SpacekitError
from spacekit.core.text import one_line
from spacekit.definitions.agent import Mode
from spacekit.runtime.instance import Instance, log

if TYPE_CHECKING:
    from spacekit.runtime.recall.match import SearchTarget

SECONDS_TO_EMBED = 2
"""How long a call that must not wait may spend on embedding texts."""


class SearchModes:
    """For the reads of one call. Ask only right before a search, since that loads the model."""

    def __init__(self, instance: Instance, *, wait: bool = True, logs: bool = True) -> None:
        """Without `wait`, neither a download nor the embedding of many texts is waited for.

        Without `logs`, the caller must report `notice`.
        """
        self.instance, self._wait, self._logs = instance, wait, logs
        self._deadline = 0.0
        self.notice: str | None = None
        """Set once a read has had to go on by keyword."""

    def of(self, named: Mode | None) -> Mode:
        """A mode or a model that somebody named is used as it is, and fails if it must."""
        if named or self.notice:
            return named or "keyword"
        from spacekit.search.onnx.embedder import OnnxEmbedder

        embedder = self.instance.embedder
        if isinstance(embedder, OnnxEmbedder) and (embedder.is_default or not self._wait):
            try:
                embedder.prepare(self._wait)
            except SpacekitError as error:
                self.go_on_by_keyword(str(error))
                return "keyword"
        return "hybrid"

    def settled(self, named: Mode | None, target: "SearchTarget") -> "SearchTarget":
        """`target`, in the mode that `of` gives, unless there is no time to embed its texts."""
        target = target._replace(mode=self.of(named))
        if named or self._wait or self.notice:
            return target
        from spacekit.runtime.recall.searching import is_embedded_by

        self._deadline = self._deadline or time.monotonic() + SECONDS_TO_EMBED
        if is_embedded_by(self.instance, target, self._deadline):
            return target
        self.go_on_by_keyword("There was no time to embed all texts. Run `spacekit store index`.")
        return target._replace(mode="keyword")

    def try_model(self, named: list[Mode | None]) -> bool:
        """Whether reads in these modes will use the model. Raises if so and it does not work."""
        by_name = any(mode not in (None, "keyword") for mode in named)
        if is_used := by_name or (None in named and self.of(None) != "keyword"):
            from spacekit.search.vectors import embed

            embed(self.instance.embedder, ["Is the model ready?"])
        return is_used

    def go_on_by_keyword(self, reason: str) -> None:
        self.notice = f"Search goes by keyword alone, and may miss other wordings. {reason}"
        if self._logs:
            log.warning("%s", one_line(self.notice))
