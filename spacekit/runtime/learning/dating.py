"""When a fact of a conversation was stated, as far as its messages tell."""

from collections.abc import Sequence
from typing import NamedTuple

from spacekit.runtime.learning.messages import Said
from spacekit.runtime.times import SECOND, checked_time, last_moment

_LONGEST_TURN = 5 * 60 * SECOND


class Turn(NamedTuple):
    """A message and the reply to it. Without a date, it is now."""

    start: int | None = None
    end: int | None = None
    """What an agent remembered until then came of this message, and is no newer than it."""

    @classmethod
    def of(cls, piece: Sequence[Said], message: int | None, now: int) -> "Turn":
        """That of the message which a model names, or else of the user's last."""
        users = [said for said in piece if said.role == "user"]
        said = next((one for one in piece if one.number == message), (users or piece)[-1])
        start = checked_time("date", said.time)
        if start is None or not 0 <= start <= now:
            return cls()
        later = (last_moment(one.time) for one in users if one.number > said.number)
        longest = (last_moment(said.time) or start) + _LONGEST_TURN
        return cls(start, min([longest, *(time for time in later if time and time > start)]))

    def ended_before(self, stated: int) -> bool:
        return self.end is not None and self.end < stated
