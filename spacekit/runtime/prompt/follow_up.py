"""What a client's hook adds to a user's prompt: what matches it, and was not shown yet."""

from spacekit.runtime.bindings import Bindings
from spacekit.runtime.entries.pins import pinned_entries
from spacekit.runtime.prompt.already_shown import shown_so_far
from spacekit.runtime.prompt.parts import Prompt
from spacekit.runtime.prompt.protocol import FOLLOW_UP
from spacekit.runtime.recall.modes import Modes
from spacekit.runtime.request import Request
from spacekit.store import entries


def follow_up(modes: Modes, request: Request, bindings: Bindings) -> Prompt:
    instance, with_news = modes.instance, []
    with instance.database.read() as tx:
        shown = shown_so_far(tx, instance, request)
        for read in (read.for_paths(request.delivery.paths) for read in request.agent.reads):
            if not (binding := bindings.bound.get(read.name)):
                continue
            found = binding.overlays(tx, instance.now())
            pinned, rows = pinned_entries(tx, found), entries.newest(tx, found)
            has_unshown = read.is_whole and any(not shown.has((r.id, r.version)) for r in rows)
            may_match = read.load == "relevant" or has_unshown
            if may_match or not all(map(shown.has_entry, pinned)):
                with_news.append((read, binding, pinned, sum(one.live for one in found), may_match))
    if not with_news:  # As for most prompts, which need not wait for search to be imported.
        return Prompt("", "", [])
    from spacekit.runtime.prompt.follow_up_search import news_in
    from spacekit.runtime.prompt.memory_search import MemorySearch

    memories = [
        news_in(MemorySearch(modes, read, binding), request, shown, pinned, live, may_match)
        for read, binding, pinned, live, may_match in with_news
    ]
    return Prompt("", "" if all(one.hidden for one in memories) else FOLLOW_UP, memories)
