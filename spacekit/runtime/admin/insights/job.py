"""One call of `space.insights`. It only reads."""

import json
from functools import lru_cache

from spacekit.errors import RefusedError
from spacekit.runtime.admin.insights.result import Insights, UnusedPassage
from spacekit.runtime.admin.insights.searches import EVENT_TYPES, Searches
from spacekit.runtime.admin.insights.tally import COMPARED_CHARACTERS, Tally
from spacekit.runtime.admin.listing import only_live
from spacekit.runtime.instance import Instance
from spacekit.runtime.renames import Renames
from spacekit.runtime.times import GivenTime, checked_time
from spacekit.search.passages import passages
from spacekit.store import scanning
from spacekit.store.entry_filter import EntryFilter
from spacekit.store.listing import Selection


class Survey:
    """One pass over a memory's entries, and over the traces."""

    def __init__(
        self, instance: Instance, name: str, since: GivenTime | None, keep_sources: bool = False
    ) -> None:
        self.memory, start = instance.catalog.memory(name), checked_time("since", since)
        self.said = Tally[str](keep_sources)
        self.searches = Searches(self.memory, Renames(instance.catalog), keep_sources)
        if instance.database.is_new():
            return
        wanted = Selection(instance.name, self.memory.names, entry_filter=EntryFilter(since=start))
        values_of = lru_cache(json.loads)
        with instance.database.read() as tx:
            live, now = only_live(tx, instance, wanted), instance.now()
            for scope, id, text in scanning.entry_texts(tx, live, COMPARED_CHARACTERS):
                self.said.add(text, scope, values_of(scope), id)
            for run, events in scanning.traced_runs(tx, instance.name, start, EVENT_TYPES):
                self.searches.add(run, [event.as_shown(now) for event in events])


def insights(
    instance: Instance, name: str, since: GivenTime | None, min_scopes: int, limit: int
) -> Insights:
    for argument, number in ("min_scopes", min_scopes), ("limit", limit):
        if type(number) is not int or number < 1:
            raise RefusedError(
                f"`{argument}` must be a whole number from 1.", "Pass one such as 5."
            )
    survey = Survey(instance, name, since)
    memory, said, searches = survey.memory, survey.said, survey.searches
    facts, more_facts = said.recurring(min_scopes, limit)
    missed, more_missed = searches.missed.recurring(1, limit)
    unused = [
        UnusedPassage(passage.line, passage.end_line, list(passage.headings), passage.text)
        for passage in (passages(memory) if searches.count else ())
        if passage.fingerprint not in searches.returned
    ]
    return Insights(
        memory=memory.name,
        path=memory.path,
        entries=said.count,
        scopes=len(said.scopes),
        searches=searches.count,
        shown_whole=searches.shown_whole,
        unplaced_hits=searches.unplaced_hits,
        facts=facts,
        missed_queries=missed,
        unused_passages=unused[:limit],
        omitted={
            "facts": more_facts,
            "missed_queries": more_missed,
            "unused_passages": len(unused[limit:]),
        },
    )
