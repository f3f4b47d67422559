"""`insights`: what agents keep learning and asking, for the author of a seed."""

from collections.abc import Iterator
from typing import Annotated

import typer

from spacekit.admin.reports.insights import Insights, Recurring
from spacekit.cli import options as opt
from spacekit.cli.output import note, print_json, say
from spacekit.core.text import count, nothing_hidden, one_line, shortened


def insights(
    location: opt.Location,
    memory: opt.MemoryArgument,
    since: opt.SinceOption = None,
    min_scopes: Annotated[
        int, typer.Option(min=1, metavar="N", help="How many scope values must have a fact.")
    ] = 5,
    limit: opt.LimitOption = 20,
    as_json: opt.JsonOption = False,
) -> None:
    """Show facts that recur, queries that found nothing, and passages that no search returned.

    Example: spacekit insights customer-notes --since 30d
    """
    with location.open_space() as opened:
        if location.store and (absent := opened.store.absent()):
            note(f"warning: {absent} It is treated as empty. Check --store.")
        found = opened.insights(memory, since=since, min_scopes=min_scopes, limit=limit)
    if as_json:
        print_json(found.as_dict())
        return
    entries, scopes = count(found.entries, "entry", "entries"), count(found.scopes, "scope value")
    say(f"{found.memory}: {entries} in {scopes}, {count(found.searches, 'search', 'searches')}")
    facts = [line for one in found.facts for line in _group(one, "entry", "entries")]
    title = f"Facts in at least {count(min_scopes, 'scope value')}"
    _section(title, facts, found.omitted["facts"])
    missed = [line for one in found.missed_queries for line in _group(one, "time", "times")]
    _section("Queries that found nothing", missed, found.omitted["missed_queries"])
    unused = list(_passages(found))
    _section("Seed passages that no search returned", unused, found.omitted["unused_passages"])


def _section(title: str, lines: list[str], omitted: int) -> None:
    say()
    say((title, "bold"))
    for line in lines or ["None."]:
        say(f"  {one_line(nothing_hidden(line))}")
    if omitted:
        say(f"  And {omitted:,} more. Pass a higher --limit to see them.")


def _group(group: Recurring, *unit: str) -> Iterator[str]:
    yield f"{count(group.scopes, 'scope value')}, {count(group.count, *unit)}: {group.text}"
    yield from (f"    also: {wording}" for wording in group.wordings[1:])


def _passages(found: Insights) -> Iterator[str]:
    if not found.searches:
        yield "There was no search to judge by."
    if found.shown_whole:
        yield f"Agents saw all of the seed even so, in {count(found.shown_whole, 'prompt')}."
    if found.unplaced_hits:
        hits = count(found.unplaced_hits, "hit")
        yield f"Not counted: {hits} that an earlier release traced. A later --since avoids those."
    for passage in found.unused_passages:
        text = ": ".join([*passage.headings[-1:], " ".join(passage.text.split())])
        yield f"{found.path}:{passage.line}  {shortened(text, 80)}"
    if found.searches and not found.unused_passages:
        yield "None."
