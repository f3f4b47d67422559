"""`store stats`."""

from contextlib import suppress
from dataclasses import asdict
from datetime import UTC, datetime

from spacekit import SpacekitError
from tests.support import cli, cli_json, notes_space, prompt_of, remember, write_files

AGENT = """---
memory:
  read:
    - {name: notes, budget: 300}
    - {name: faq, load: relevant}
    - {name: gone, optional: true}
  write: notes
---
"""
FILES = notes_space("scope: user\nmax_entries: 10\nretention_days: 5", AGENT)
FILES["memory/faq.memory.md"] = "We open at nine.\n"


def figures(space, **options):
    rows = (asdict(one) for one in space.store.stats(**options).memories)
    return {
        row.pop("memory"): {name: value for name, value in row.items() if value} for row in rows
    }


def test_each_figure(open_space, clock):
    space = open_space(FILES)
    for user, number in (("small", 1), ("past", 5), ("near", 9)):
        with space.run("a", {"user": user}, prompt=False) as run:
            run.remember_many(f"Fact {n}." for n in range(number))
    with space.run("a", {"user": "small"}, {"question": "zebra"}, review=True) as run:
        run.remember("Held.")
        clock.advance(seconds=90)
        run.remember("Held too.")
        run.call("remember", {"text": ""})
        run.call("recall", {"limit": "many"})
        for query, memory in (("zebra", None), ("zebra", "memory/faq.memory.md"), ("nine", None)):
            run.recall(query, memory=memory)
        run.get("nothing")
    remember(space.for_instance("other"), "Elsewhere.", context={"user": "1"})
    stored = {"entries": 15, "overlays": 3, "past_budget": 2, "near_max_entries": 1}
    stored |= {"proposals": 2, "oldest_proposal_seconds": 90}
    assert figures(space) == {
        "faq": {"empty_searches": 3},
        "gone": {"failed_reads": 4, "empty_searches": 1},
        "notes": stored | {"refusals": 1, "empty_searches": 1},
    }
    stats = space.store.stats()
    assert stats.other_refusals == 1 and stats.store_bytes > 10_000
    assert figures(space, since=datetime.fromtimestamp(clock(), UTC)) == {
        "faq": {},
        "notes": stored,
    }
    clock.advance(days=6)
    assert figures(space)["notes"] == {"refusals": 1, "empty_searches": 1}


def test_a_renamed_memory_counts_under_its_new_name(open_space, root):
    space = open_space(notes_space())
    remember(space, "Kept.")
    (root / "memory/notes.memory.md").unlink()
    with suppress(SpacekitError):
        prompt_of(space)
    write_files(root, {"memory/facts.memory.md": "---\nrenamed_from: notes\n---\n"})
    assert figures(space) == {"facts": {"entries": 1, "overlays": 1, "failed_reads": 1}}


def test_the_command(root):
    write_files(root, notes_space())
    cli("remember", "a", "Held.", "--review", cwd=root)
    assert "notes   0" in cli("store", "stats", "--since", "1h", cwd=root).stdout
    assert cli_json("store", "stats", cwd=root)["memories"][0]["proposals"] == 1
