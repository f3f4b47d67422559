"""Fill a store with many users of `sample_space`, faster than running each of them."""

import hashlib
import io
import json
import re
from collections.abc import Iterator
from functools import partial
from itertools import count
from pathlib import Path

from benchmarks.measure import fact
from spacekit import Space

SAMPLE = Path(__file__).parent.parent / "sample_space"
ENTRIES, RUNS = 25, 10
"""Of each user. Half of the runs write, and one is in a session."""

_MODEL = "the-model-user"


def populate(store: str | Path, users: int) -> None:
    """The users are `user-0`, `user-1` and so on. Each is a copy of one who really ran."""
    with Space.open(SAMPLE, store) as space:
        space.store.import_(_copies(_one_user(), users), actor="benchmark")


def _one_user() -> list[str]:
    seconds, facts = count(1_750_000_000), map(fact, count())
    with Space.open(SAMPLE, ":memory:", clock=lambda: next(seconds)) as space:
        for number in range(RUNS):
            inputs = {"question": f"What about my order number {number}?"}
            session = None if number else f"{_MODEL}-0"
            with space.run("support", {"contract_id": _MODEL}, inputs, session=session) as run:
                if number % 2 == 0:
                    run.remember_many([next(facts) for _ in range(2 * ENTRIES // RUNS)])
                if run.session:
                    run.session.append(inputs)
        space.store.export(output := io.StringIO())
    return output.getvalue().splitlines()


def _id_for(user: int, id: re.Match[str]) -> str:
    """A run's id keeps the time that it starts with. An entry's is random throughout."""
    return id[0][:-12] + hashlib.sha256(f"{user} {id[0]}".encode()).hexdigest()[:12]


def _copies(export: list[str], users: int) -> Iterator[str]:
    header, *lines, footer = export
    groups: list[str] = []  # An overlay, a run or a session, with the lines that belong to it.
    for line in lines:
        if json.loads(line)["record"] in ("entry", "event", "message"):
            groups[-1] += f"\n{line}"
        else:
            groups.append(line)
    records = [json.loads(line) for line in lines]
    ids = re.compile("|".join(r["id"] for r in records if r["record"] in ("entry", "run")))
    yield header
    for group in groups:  # So one user's runs lie far apart, as in a real store.
        for user in range(1 if group.startswith('{"record":"text"') else users):
            copy = ids.sub(partial(_id_for, user), group)
            yield from copy.replace(_MODEL, f"user-{user}").split("\n")
    counts = json.loads(footer)["counts"]
    scaled = {table: n if table == "texts" else n * users for table, n in counts.items()}
    yield json.dumps({"record": "footer", "counts": scaled})
