"""Describe events in words, for the terminal and the page alike."""

from collections.abc import Mapping

from spacekit.core.text import count, listed, one_line
from spacekit.runtime.tracing import events
from spacekit.runtime.tracing.events import ENVELOPE, Event, EventData, typed
from spacekit.runtime.tracing.redaction import without_user_text

_UNWORDED: dict[str | None, str] = {"key": "by key", "similar": "similar", "learn": "to learn"}
"""The reads whose words a trace does not keep, by their `mode`."""
_RECORDS = {
    "entries": ("entry", "entries"),
    "history": ("earlier version", "earlier versions"),
    "inputs": ("run's inputs", "runs' inputs"),
    "runs": ("run's trace", "runs' traces"),
}


def is_failure(event: Event) -> bool:
    failures = events.MemoryReadFailed.type, events.MemoryRefused.type
    return event["type"] in failures or event.get("status") == "failed"


def tally(counts: Mapping[str, int]) -> str:
    """Counts by event type, in words: `2 read, 1 remembered`."""
    return ", ".join(
        f"{number} {type.partition('.')[2].replace('_', ' ')}"
        for type, number in sorted(counts.items())
        if not type.startswith("run.")
    )


def counted(counts: Mapping[str, int]) -> str:
    """Counts by kind of record, in words: `entries: 3, runs: 1`, or `nothing`."""
    return ", ".join(f"{kind}: {n:,}" for kind, n in counts.items() if n) or "nothing"


def in_words(counts: Mapping[str, int]) -> str:
    """Like `counted`, for a sentence: `3 entries, 1 earlier version`."""
    nouns = {kind: _RECORDS.get(kind, (kind.removesuffix("s"), kind)) for kind in counts}
    return ", ".join(count(n, *nouns[kind]) for kind, n in counts.items() if n) or "nothing"


def describe(event: Event) -> list[str]:
    """A headline, then any longer texts that belong below it."""
    data = typed(event)
    details = [getattr(data, name, None) for name in ("text", "reason", "notice")]
    for hit in getattr(data, "hits", None) or ():
        details.append(f"{hit.score:.2f}  {hit.id} in {hit.memory}")
    by = f", by {data.actor}" if data.actor else ""
    return [one_line(_headline(event, data) + by), *filter(None, details), *_notes(data)]


def remarks(event: Event) -> list[str]:
    """The texts of `describe` that are neither an entry nor a hit."""
    data = typed(event)
    reasons = [getattr(data, name, None) for name in ("reason", "notice")]
    return [*filter(None, reasons), *_notes(data)]


def _notes(data: EventData) -> list[str]:
    details = []
    reasons = getattr(data, "chosen", None) or {}
    for reason in sorted(set(reasons.values())):
        details.append(f"{reason}: {' '.join(id for id in reasons if reasons[id] == reason)}")
    details += [f"warning: {warning}" for warning in getattr(data, "warnings", ())]
    if getattr(data, "inputs_cut", False):
        details.append("(the trace keeps only the first 64 KB of the inputs)")
    if getattr(data, "text_removed", False) and isinstance(data, events.RunStarted):
        details.append("(the trace does not keep the inputs any more)")
    if getattr(data, "rewritten", False):
        details.append("(as before_write rewrote it)")
    if data.erased:
        details.append("(text erased or pruned)")
    return details


def _headline(event: Event, data: EventData) -> str:
    match data:
        case events.RunStarted():
            source = data.bundle or data.commit
            parts = [
                f"run {event['run']} of {event['agent']}",
                f"instance {event['instance']}",
                *(f"{key}={value}" for key, value in data.context.items()),
                data.session and f"session {data.session}",
                data.notebook and f"notebook {data.notebook}",
                "writes wait for review" * data.review,
                source and f"source {source.removeprefix('sha256:')[:10]}",
            ]
            return ", ".join(filter(None, parts))
        case events.RunFinished():
            return data.status
        case events.MemoryRead():
            shown = count(data.shown, "entry", "entries")
            if data.seed:
                shown = f"{'part of the seed' if data.hits else 'the seed'} and {shown}"
            return (
                f"{data.memory}: {shown} shown, "
                f"{data.omitted:,} left out, {count(data.characters, 'character')}"
            )
        case events.MemoryReadFailed() | events.MemoryRefused():
            return data.memory or ""
        case events.MemoryRecalled():
            asked = f'"{data.query}"' if data.query else _UNWORDED.get(data.mode, "(no query)")
            asked = "(a query that is no longer kept)" if data.text_removed else asked
            return f"{asked}: {count(len(data.hits), 'hit')}"
        case events.MemoryRemembered():
            key = f" [{data.key}]" if data.key else ""
            return f"{data.memory}: {data.outcome} {data.entry}{key}"
        case events.MemoryHeld():
            verb = "forget" if data.removal else "replace" if data.targets else "add"
            return (
                f"{data.memory}: proposal {data.proposal} to {verb} {listed(data.targets)}".strip()
            )
        case events.ProposalDecided():
            return f"{data.memory}: proposal {data.proposal} of run {data.proposed_in}"
        case events.MemoryMerged():
            return f"{data.memory}: {data.entry} into {data.into}"
        case events.EntryChanged():
            return f"{data.memory}: {data.entry}"
        case events.MemoryLearned():
            return f"{data.memory}: learned with {data.model}, {_tokens(data)}"
    return _action_headline(event, data)


def _action_headline(event: Event, data: EventData) -> str:
    match data:
        case events.StoreCompacted():
            how = f", with {data.model}, {_tokens(data)}" if data.model else ""
            failed = f", {count(data.failures, 'group')} left as before" if data.failures else ""
            before = count(data.before, "entry", "entries")
            return f"{data.memory}: {before} became {data.after:,}{failed}{how}"
        case events.StoreUndone():
            changes = {
                "entries removed": data.removed,
                "entries put back as they were": data.restored,
                "entries left alone": data.left,
                "writes withdrawn": data.withdrawn,
                "proposals withdrawn": data.withdrawn_proposals,
                "proposals reopened": data.reopened_proposals,
            }
            return (
                f"run {data.undone}; {counted({what: len(ids) for what, ids in changes.items()})}"
            )
        case events.StoreCopied():
            return f"from the instance {data.source}: {in_words(data.counts)}"
        case events.StoreErased():
            filters = {
                "the entry": data.entry,
                "the memory": data.memory,
                "the agent": data.of_agent,
            }
            taken = [f"{name} {value}" for name, value in filters.items() if value]
            taken += [f"one {key}" for key in data.keys]
            return f"{in_words(data.counts)}, of {' and '.join(taken) or 'the whole instance'}"
        case events.BulkChange():
            return in_words(data.counts)
        case events.SpaceRenamed():
            return f"from {data.old} to {data.new}"
        case events.NotebookDeleted():
            held = count(data.entries, "entry", "entries")
            return f"{data.memory}: notebook {data.notebook}, with {held}"
        case events.NotebookCreated():
            return f"{data.memory}: notebook {data.notebook}"
        case events.TokenCreated():
            whose = f"to {data.role}" if data.role else f"for {data.token_agent}"
            keys = f", with any {listed(data.any_keys)}" if data.any_keys else ""
            return f"token {data.token} {whose}{keys}"
        case events.FileEdited():
            return f"{data.path} was {data.outcome}"
    # An event that has no words yet is described by its fields.
    fields = without_user_text(event["type"], event)
    return ", ".join(
        f"{name} {len(value) if isinstance(value, list) else value}"
        for name, value in sorted(fields.items())
        if value is not None and name not in (*ENVELOPE, "actor", "erased")
    )


def _tokens(data: events.MemoryLearned | events.StoreCompacted) -> str:
    return f"{data.input_tokens:,} tokens in and {data.output_tokens:,} out"
