"""When the facts of a conversation were stated, as far as its messages tell."""

from collections.abc import Sequence
from typing import NamedTuple

from spacekit.runtime.learning.messages import Said
from spacekit.runtime.times import checked_time, last_moment


class Dating(NamedTuple):
    now: int
    end: int | None = None
    """When the whole conversation ended. None stands for now."""
    piece: Sequence[Said] = ()
    """The messages that the model is asked about."""

    @classmethod
    def of(cls, pieces: Sequence[Sequence[Said]], now: int) -> "Dating":
        """The reply to a user's last message is often added without a date."""
        whole = [said for piece in pieces for said in piece]
        if not (whole and _last_of_user(whole).time):
            return cls(now)
        end = max(last_moment(said.time) or 0 for said in whole)
        return cls(now, end if 0 < end < now else None)

    def stated(self, message: int | None) -> int | None:
        """The time of the message that a model names, or else of the user's last."""
        named = (said for said in self.piece if said.number == message)
        time = checked_time("date", next(named, _last_of_user(self.piece)).time)
        return time if time is not None and 0 <= time <= self.now else None

    def is_after_end(self, stated: int) -> bool:
        return self.end is not None and stated > self.end


def _last_of_user(some: Sequence[Said]) -> Said:
    return next((said for said in reversed(some) if said.role == "user"), some[-1])
