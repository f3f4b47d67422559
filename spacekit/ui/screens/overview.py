"""An instance's figures, plots and insights, and the rows behind each figure."""

from datetime import date
from functools import partial

from starlette.responses import Response

from spacekit import NotFoundError, RefusedError
from spacekit.admin.reports.insights import RecurringName
from spacekit.ui import fields
from spacekit.ui.visit import Visit

_PERIODS = {"7": "7 days", "30": "30 days", "90": "90 days", "365": "A year", "all": "All time"}
_OF_OVERLAYS = {
    "overlays": "Overlays",
    "past_budget": "Past budget",
    "near_max_entries": "Near the limit",
}
_OF_EVENTS = {
    "refusals": "Refusals",
    "failed_reads": "Failed reads",
    "empty_searches": "Searches with no hit",
}
_OF_INSIGHTS = {"facts": "Entries that are alike", "missed_queries": "Searches that are alike"}


def _period(v: Visit) -> tuple[str, date | None]:
    """The key in `_PERIODS`, and the first day."""
    if (days := v.get("days") or "30") not in _PERIODS:
        raise RefusedError("There is no such period.", "Choose one on the overview.")
    return days, None if days == "all" else v.space.store.figures().first_day(int(days))


def overview(v: Visit) -> Response:
    store, (days, since) = v.space.store, _period(v)
    memories = sorted(v.canvas.memories, key=lambda name: not v.canvas.writers(name))
    memory, least = v.get("memory") or next(iter(memories), ""), v.get("least") or "5"

    def insights() -> object:
        return v.space.insights(memory, since=since, min_scopes=fields.whole("Scope values", least))

    return v.render(
        "overview",
        periods=_PERIODS,
        days=days,
        since=since,
        memories=memories,
        memory=memory,
        least=least,
        figures=_OF_OVERLAYS | _OF_EVENTS,
        stats=v.part("stats", lambda: store.stats(since=since)),
        plots=v.part("plots", lambda: store.figures().over_time(since)),
        insights=v.part("insights", insights),
    )


def rows(v: Visit) -> Response:
    figure, memory, (_, since) = v.get("figure") or "overlays", v.get("memory") or None, _period(v)
    if not (title := (_OF_OVERLAYS | _OF_EVENTS | _OF_INSIGHTS).get(figure)):
        raise NotFoundError("There is no such figure.", "Choose one on the overview.")
    figures, of_overlays = v.space.store.figures(), figure in _OF_OVERLAYS

    def page() -> object:
        if of_overlays:
            return v.paged(partial(figures.overlays, memory, figure))
        if figure in _OF_EVENTS:
            return v.paged(partial(figures.events, memory, figure, since))
        nth = fields.whole("The group's place", v.get("nth") or "1") - 1
        group = RecurringName(v.get("memory"), since, v.get("group"), nth)
        if figure == "facts":
            return v.paged(partial(figures.recurring_entries, group))
        return v.paged(partial(figures.recurring_misses, group))

    return v.render(
        "rows",
        title=title,
        memory=memory,
        since=None if of_overlays else since,
        of_overlays=of_overlays,
        of_entries=figure == "facts",
        rows=v.part("rows", page),
    )
