"""Events in words, for the terminal and the page alike."""

from collections.abc import Mapping

from spacekit.runtime.tracing.recorder import Event
from spacekit.text import count, one_line

_ENVELOPE = {"v", "type", "run", "seq", "time", "instance", "agent"}


def is_failure(event: Event) -> bool:
    return event["type"].endswith(("_failed", ".refused")) or event.get("status") == "failed"


def tally(counts: Mapping[str, int]) -> str:
    """`2 read, 1 remembered`."""
    return ", ".join(
        f"{number} {type.partition('.')[2].replace('_', ' ')}"
        for type, number in sorted(counts.items())
        if not type.startswith("run.")
    )


def counted(counts: Mapping[str, int]) -> str:
    """`entries: 3, runs: 1`, or `nothing`."""
    return ", ".join(f"{kind}: {n:,}" for kind, n in counts.items() if n) or "nothing"


def describe(event: Event) -> list[str]:
    """A headline, then any longer texts that belong below it."""
    details = [event.get("text"), event.get("reason"), event.get("notice")]
    details += [
        f"{hit['score']:.2f}  {hit['id']} in {hit['memory']}" for hit in event.get("hits", ())
    ]
    details += [f"warning: {warning}" for warning in event.get("warnings", ())]
    if event.get("erased"):
        details.append("(text erased or pruned)")
    return [one_line(_headline(event)), *filter(None, details)]


def _by(event: Event) -> str:
    return f", by {event['actor']}" if event.get("actor") else ""


def _headline(event: Event) -> str:
    match event["type"]:
        case "run.started":
            source = event.get("bundle") or event.get("commit")
            parts = [
                f"run {event['run']} of {event['agent'] or event.get('actor')}",
                f"instance {event['instance']}",
                *(f"{key}={value}" for key, value in event.get("context", {}).items()),
                event.get("session") and f"session {event['session']}",
                event.get("notebook") and f"notebook {event['notebook']}",
                source and f"source {source.removeprefix('sha256:')[:10]}",
            ]
            return ", ".join(filter(None, parts))
        case "run.finished":
            return str(event["status"])
        case "memory.read":
            return (
                f"{event['memory']}: {count(event['shown'], 'entry', 'entries')} shown, "
                f"{event['omitted']:,} left out, {count(event['characters'], 'character')}"
            )
        case "memory.read_failed" | "memory.refused":
            return str(event["memory"] or "")
        case "memory.recalled":
            asked = f'"{event["query"]}"' if event.get("query") else "(no query)"
            return f"{asked}: {count(len(event.get('hits', ())), 'hit')}"
        case "memory.forgotten" | "memory.edited" if "memory" in event:
            return f"{event['memory']}: {event['entry']}" + _by(event)
        case "memory.remembered":
            key = f" [{event['key']}]" if event["key"] else ""
            return f"{event['memory']}: {event['outcome']} {event['entry']}{key}" + _by(event)
        case "store.erased" | "store.pruned" | "store.imported" if "counts" in event:
            return f"{counted(event['counts'])}" + _by(event)
    shown = event.keys() - _ENVELOPE - {"text", "reason", "erased", "actor"}
    values = {name: event[name] for name in sorted(shown) if event[name] is not None}
    listed = (f"{name} {len(v) if isinstance(v, list) else v}" for name, v in values.items())
    return ", ".join(listed) + _by(event)
