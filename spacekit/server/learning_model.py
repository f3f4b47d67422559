"""The model of `/v1/learn`. Only the operator names it, and callers do not learn where it is."""

import re

from anyio import CapacityLimiter

from spacekit import RefusedError, SpacekitError, limits
from spacekit.serving.connections import most_connections


class LearningModel:
    def __init__(self, name: str | None, base_url: str | None) -> None:
        """Raises now what each call would, as for a missing key."""
        self._name, self.base_url = name, base_url
        self.calls = CapacityLimiter(most_connections())
        """Each has a thread, also after its caller has hung up."""
        if name is not None:
            from spacekit.models.asking import Asker

            Asker(name, base_url, limits.MODEL_SECONDS)
        elif base_url:
            raise SpacekitError("--base-url names the server of a model.", "Pass --model too.")

    def required_name(self) -> str:
        if self._name is None:
            raise RefusedError(
                "This server has no model, so it cannot learn.",
                "Start it with `spacekit serve --model PROVIDER:NAME`, and with --base-url for a "
                "local model.",
            )
        return self._name


def for_a_caller(failure: str) -> str:
    """Without the model's address and its server's words, which may name the operator's account."""
    return re.sub(
        r"(?s)(The model '.*?') at \S+ ([^:]*): .*", r"\1 \2. The log says more.", failure
    )
