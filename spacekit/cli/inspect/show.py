"""`show`: one memory's seed, then its entries."""

from spacekit import Entry
from spacekit.cli import options as opt
from spacekit.cli.output import indented, moment, note, pairs_as_text, print_json, say
from spacekit.core.text import one_line


def show(
    location: opt.Location,
    name: opt.MemoryArgument,
    agent: opt.AgentOption = None,
    context: opt.ContextOption = None,
    limit: opt.LimitOption = 100,
    offset: opt.OffsetOption = 0,
    as_json: opt.JsonOption = False,
) -> None:
    """Show one memory: its seed, then its newest entries with their origin.

    Example: spacekit show customer-notes --context contract_id=88
    """
    given = opt.pairs(context)
    with location.open_space() as opened:
        memory = opened.memory(name)
        found = opened.store.entries(
            memory=name, agent=agent, context=given, limit=limit + 1, offset=offset
        )
    if not found and (unknown := given.keys() - set(memory.scope or ())):
        scope = ", ".join(memory.scope or ["nothing"])
        note(f"warning: '{memory.name}' is scoped by {scope}, not by {', '.join(sorted(unknown))}.")
    entries, more = found[:limit][::-1], len(found) > limit
    if as_json:
        print_json(
            {
                "memory": memory.name,
                "path": memory.path,
                "description": memory.description,
                "seed": memory.seed,
                "entries": [entry.as_dict() for entry in entries],
                "more": more,
            }
        )
        return
    say((memory.name, "bold"), f": {memory.description}" if memory.description else "")
    say(("\nSeed", "bold"), (f" ({memory.path})", "dim"))
    say(memory.seed.strip("\n") or "(empty)")
    print_entries(entries, location.instance, offset + limit if more else None)


def print_entries(entries: list[Entry], instance: str, next_offset: int | None) -> None:
    say(("\nEntries", "bold"), (f" (instance {instance})", "dim"))
    for entry in entries:
        print_entry(entry)
    if not entries:
        say("(none)")
    if next_offset:
        note(f"There are older entries. Pass --offset {next_offset} for the next page.")


def print_entry(entry: Entry, *labels: str) -> None:
    origin = [
        *labels,
        "pinned" * entry.pinned,
        moment(entry.time),
        f"stated {moment(entry.stated)}" if entry.stated != entry.time else "",
        f"by {entry.credit}",
        f"run {entry.run}",
        pairs_as_text(entry.scope),
        f"notebook {entry.notebook}" if entry.notebook else "",
        f"commit {entry.commit[:10]}" if entry.commit else "",
        f"expires {moment(entry.expires)}" if entry.expires else "",
    ]
    key = f" [{one_line(entry.key)}]" if entry.key else ""
    say((entry.id, "cyan"), (key, "bold"), ("  " + "  ".join(filter(None, origin)), "dim"))
    say(indented(entry.text))
    if entry.metadata:
        say((f"  metadata: {pairs_as_text(entry.metadata)}", "dim"))
