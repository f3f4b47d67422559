"""Undo a run, and say before and after what that comes to."""

from collections.abc import Iterator
from functools import partial

from starlette.responses import Response

from spacekit.runtime.admin.undo.result import Undone
from spacekit.text import count
from spacekit.ui.visit import Visit
from spacekit.ui.wording import quoted

_MOST_NAMED = 20


def undo(v: Visit) -> Response:
    take_back = partial(v.space.store.undo, v.get("run"), actor=v.link.name)
    if (done := take_back(dry_run=True)).changed:
        details = [*done.warnings, *_effects(v, done, is_planned=True)]
        v.confirm(f"Undo run {done.run}?", details, "Undo", unsaid=done)
        done = take_back()
    headline = "Undone." if done.changed else "Nothing was changed: there is nothing left to undo."
    writers = list(dict.fromkeys(done.repeated.values()))[:_MOST_NAMED]
    return v.back(
        "\n".join([headline, *_effects(v, done, is_planned=False)]),
        done.warnings,
        links={f"Open run {run}": v.url(f"/runs/{run}") for run in writers},
        is_whole=done.changed and not (done.left or done.repeated),
    )


def _effects(v: Visit, undone: Undone, is_planned: bool) -> Iterator[str]:
    restored = [id for id in undone.restored if id not in undone.repeated]
    entries, proposals = ("entry", "entries"), ("proposal", "proposals")
    for ids, nouns, planned, done in (
        (undone.removed, entries, "that it added will go", "that it added went"),
        (restored, entries, "that it changed or forgot will return", "came back as before"),
        (undone.withdrawn, entries, "will lose the run's earlier write", "lost the run's write"),
        (undone.withdrawn_proposals, proposals, "will be withdrawn", "left the review"),
        (undone.reopened_proposals, proposals, "will wait for review again", "went back to review"),
    ):
        if ids:
            yield f"{count(len(ids), *nouns)} {planned if is_planned else done}."
    reasons = {
        id: f"the run only repeated it, and run {by} wrote it" for id, by in undone.repeated.items()
    }
    staying = list((reasons | undone.left).items())
    for id, why in staying[:_MOST_NAMED]:
        live = v.space.store.entries(id=id)
        yield (
            f"The fact {quoted(live[0].text)} stays: {why}."
            if live
            else f"Entry {id} is left alone: {why}."
        )
    if len(staying) > _MOST_NAMED:
        yield f"In all, {len(staying):,} are left as they are."
