"""What an erasure tells its caller, so that "nothing" or "done" is never taken for more."""

import json
from collections.abc import Collection, Sequence

from spacekit.definitions.catalog import Catalog
from spacekit.definitions.names import AGENT, MEMORY, SESSION
from spacekit.definitions.sources.source import NoFiles
from spacekit.runtime.renames import parse_file
from spacekit.runtime.tools.file_text import is_file
from spacekit.store import context_index, entries, overlays, sessions
from spacekit.store.database import Transaction
from spacekit.store.deleting import FoundVersion
from spacekit.store.listing import Selection
from spacekit.text import did_you_mean, listed


def unknown_keys(tx: Transaction, targets: Sequence[Selection]) -> list[str]:
    given = sorted({key for target in targets for key in target.context})
    unknown = [key for key in given if not context_index.has_key(tx, key)]
    known = context_index.keys(tx, 100) if unknown else []
    return [
        f"The store has never seen the context key '{key}', or holds nothing under it any more. "
        + did_you_mean(key, known, f"It has: {listed(known)}." if known else "Check --store.")
        for key in unknown
    ]


def other_instances(names: Sequence[str], verb: str = "erase") -> list[str]:
    if not names:
        return []
    return [
        f"Other instances hold matches, which this does not {verb}: {listed(names)}. "
        "Pass --instance NAME or --all-instances."
    ]


def unmatched(numbers: Sequence[int]) -> list[str]:
    if not numbers:
        return []
    return [
        f"Of the contexts, counted from 1, these match nothing: {listed([*map(str, numbers)])}."
    ]


def broken_merges(runs: Sequence[str]) -> list[str]:
    if not runs:
        return []
    return [
        "A merged entry was erased because one of its parts was. `spacekit store list --history` "
        "shows its other parts. While the trace of the run that merged them is kept, "
        f"`spacekit store undo` brings them back: {listed(runs)}."
    ]


def doubtful_names(catalog: Catalog, target: Selection, *, found_any: bool) -> list[str]:
    """Why the memory or agent to erase may have its records under another name."""
    if isinstance(catalog.source, NoFiles) and (names := target.memories + target.agents):
        return [
            f"Without the Space's files, any earlier names of {listed(names)} are unknown, and "
            "what is stored under them stays. Pass --space."
        ]
    warnings = []
    for kind, names in (MEMORY, target.memories), (AGENT, target.agents):
        if names and (file := parse_file(catalog, kind, names[0])):
            warnings += [
                f"What is stored under an earlier name of '{names[0]}' stays. {finding}"
                for finding in file.findings
                if "'renamed_from'" in finding.help
            ]
        elif names and not found_any:
            warnings.append(f"The Space has no {kind.noun} '{names[0]}'. Check the name.")
    return warnings


def words_left_by_entry(tx: Transaction, target: Selection, others: Sequence[str]) -> list[str]:
    """The sessions in which the runs that wrote an entry may have said the same."""
    if not target.entry:
        return []
    rows = entries.all_versions(tx, [target.entry])
    overlay = overlays.by_id(tx, rows[0].overlay) if rows else None
    if not overlay or overlay.address.instance not in (target.instance, *others):
        return []
    named = dict.fromkeys(json.loads(row.context).get(SESSION) for row in rows)
    if not (talks := [id for id in named if id and sessions.has_messages(tx, id)]):
        return []
    return [
        f"The entry's words may stay in the messages of session {listed(talks)}. To take those "
        "too, erase with --context session=ID."
    ]


def files_edited_since(tx: Transaction, erased: Collection[FoundVersion]) -> set[str]:
    """The files that stay as someone else has edited them, perhaps with the erased lines."""
    files = {one.id for one in erased if is_file(one.key)}
    gone = {one.id for one in erased if one.table == "entries"}
    return set(entries.current(tx, files - gone))


def lines_left_in_files(ids: Sequence[str]) -> list[str]:
    if not ids:
        return []
    return [
        "Others have since edited files that the erased runs wrote, so erased lines may stay in "
        f"them. Read them with `spacekit store list`, and erase them with --entry: {listed(ids)}."
    ]
