"""`store index`: prepare for searches."""

from typing import Annotated

import typer

from spacekit.cli import options as opt
from spacekit.cli.output import note, print_json, say
from spacekit.cli.progress import progress
from spacekit.text import count


def index(
    memory: opt.MemoryOption = None,
    context: opt.ContextOption = None,
    embeddings: Annotated[
        bool | None,
        typer.Option(help="By default, for the memories that some agent searches by meaning."),
    ] = None,
    rebuild: Annotated[
        bool, typer.Option("--rebuild", help="Drop the indexes of words first.")
    ] = False,
    space: opt.SpaceOption = None,
    store: opt.StoreOption = None,
    instance: opt.InstanceOption = "default",
    as_json: opt.JsonOption = False,
) -> None:
    """Build search indexes and embeddings now, so that no request has to.

    Example: spacekit store index --memory notes --embeddings
    """
    with opt.open_store(space, store, instance) as opened, progress("Indexing") as advance:
        counts = opened.store.index(
            memory=memory,
            context=opt.pairs(context) or None,
            embeddings=embeddings,
            rebuild=rebuild,
            progress=advance,
        )
    if as_json:
        print_json(counts)
        return
    indexed, embedded = count(counts["indexed"], "entry", "entries"), counts["embedded"]
    say(f"Indexed {indexed} and embedded {count(embedded, 'text')} in the instance '{instance}'.")
    if counts["overlays"]:
        size = f"{counts['bytes'] / 1e6:,.1f} MB"
        say(f"The store holds {size} of index for {count(counts['overlays'], 'overlay')}.")
    else:
        note("No overlay here is large enough to need a stored index.")
