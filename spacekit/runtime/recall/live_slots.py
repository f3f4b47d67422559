"""Which of a roster's slots a search can find at some time. A change costs little."""

from array import array
from bisect import bisect_left, bisect_right, insort
from itertools import pairwise

from spacekit.runtime.recall.roster import Roster
from spacekit.store.rows import DAY, FOREVER


class LiveSlots:
    def __init__(self, roster: Roster, now: int, retention_days: int | None) -> None:
        self._roster, self.retention_days = roster, retention_days
        expires = roster.facts.expires[:]
        if retention_days:
            expires = array("q", map(self._end, range(len(expires))))
        self._ends = expires
        """When each slot expires, or is hidden by the memory's retention if that is sooner."""
        live = [slot for slot in roster.current_slots() if expires[slot] > now]
        positions = roster.facts.positions
        self.order = sorted(live, key=positions.__getitem__)
        """Oldest first."""
        if any(one == other for one, other in pairwise(map(positions.__getitem__, self.order))):
            self.order.sort(key=self._age)  # Entries seldom share a position, and this is slower.
        self.flags = bytearray(len(expires))
        """1 for each slot that is in `order`."""
        for slot in live:
            self.flags[slot] = 1
        self.total_length = sum(map(roster.facts.lengths.__getitem__, live))
        mortal = (slot for slot in live if expires[slot] != FOREVER)
        self._by_expiry = sorted(mortal, key=expires.__getitem__)
        self.since = max((time for time in expires if time <= now), default=-FOREVER)
        """The latest expiry that has passed. If the clock goes back before it, start again."""

    def _end(self, slot: int) -> int:
        facts, days = self._roster.facts, self.retention_days
        return min(facts.expires[slot], facts.written[slot] + days * DAY if days else FOREVER)

    def _age(self, slot: int) -> tuple[int, str]:
        return self._roster.facts.positions[slot], self._roster.ids[slot]

    def add(self, slot: int) -> None:
        """The roster's newest slot. If its entry has expired, the next `expire` takes it."""
        facts = self._roster.facts
        insort(self.order, slot, key=self._age)
        self.flags.append(1)
        self.total_length += facts.lengths[slot]
        self._ends.append(self._end(slot))
        if self._ends[slot] != FOREVER:
            insort(self._by_expiry, slot, key=self._ends.__getitem__)

    def remove(self, slot: int) -> None:
        if self.flags[slot]:
            del self.order[bisect_left(self.order, self._age(slot), key=self._age)]
            self.flags[slot] = 0
            self.total_length -= self._roster.facts.lengths[slot]

    def expire(self, now: int) -> bool:
        """Returns whether any entry's time had come."""
        expires = self._ends
        due = bisect_right(self._by_expiry, now, key=expires.__getitem__)
        for slot in self._by_expiry[:due]:
            self.remove(slot)
            self.since = max(self.since, expires[slot])
        del self._by_expiry[:due]
        return due > 0
