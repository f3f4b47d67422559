"""`store stats`."""

from datetime import timedelta
from typing import Annotated

import typer

from spacekit.cli import options as opt
from spacekit.cli.output import print_json, say, table
from spacekit.text import count

_COLUMNS = {
    "ENTRIES": "entries",
    "OVERLAYS": "overlays",
    "PAST BUDGET": "past_budget",
    "NEAR MAX": "near_max_entries",
    "REFUSALS": "refusals",
    "FAILED READS": "failed_reads",
    "NO HIT": "empty_searches",
    "WAITING": "proposals",
}


def stats(
    since: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="Count in the traces from then on: a time or an age."),
    ] = None,
    space: opt.SpaceOption = None,
    store: opt.StoreOption = None,
    instance: opt.InstanceOption = "default",
    as_json: opt.JsonOption = False,
) -> None:
    """Show where the store is, how full each memory is, what waits, and what has gone wrong.

    Example: spacekit store stats --since 24h
    """
    with opt.open_store(space, store, instance) as opened:
        found, location = opened.store.stats(since=opt.time(since)), opened.store.location
    if as_json:
        print_json(found.as_dict() | {"store": location})
        return
    table(
        ["MEMORY", *_COLUMNS, "OLDEST"],
        (
            [
                one.memory,
                *(f"{getattr(one, field):,}" for field in _COLUMNS.values()),
                str(timedelta(seconds=one.oldest_proposal_seconds or 0)) if one.proposals else "-",
            ]
            for one in found.memories
        ),
    )
    if found.other_refusals:
        say(f"And {count(found.other_refusals, 'refusal')} about no one memory.")
    if found.overdue:
        overdue = count(found.overdue, "record is", "records are")
        say(f"{overdue} overdue for deletion. They go as processes write, or by `store prune`.")
    say(f"The store is {location}, and has {found.store_bytes / 1e6:,.1f} MB.")
