"""Whether the facts that matter reach the model: `python -m benchmarks.facts FOLDER`.

FOLDER has `preferences.jsonl` (`topic`, `preference`, `question`), `changes.jsonl` (`old`, `new`,
`question`) and `notes.jsonl` (`text`). Nothing is set but the budget. The method is in
`docs/measurements.md`.
"""

import argparse
import logging
import random
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import mean

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from benchmarks.measure import make_space, verdict
from benchmarks.quality import records
from spacekit import Space

SMALL_BUDGET = 4000
USERS = 24


@contextmanager
def overlay(facts: list, budget: int | None = None) -> Iterator[Space]:
    with tempfile.TemporaryDirectory() as scratch:
        root = make_space(Path(scratch), options=f"budget: {budget}" if budget else "")
        with Space.open(root, ":memory:") as space:
            with space.run("a", prompt=False) as run:
                run.remember_many(facts)
            yield space


def prompt_for(space: Space, question: str) -> str:
    return space.preview("a", inputs={"question": question})


def report(name: str, share: float, least: float = 0, most: float = 1) -> None:
    target = f"at least {least}" if least else f"at most {most}" if most < 1 else ""
    print(f"{share:.3f}  {name}", target and f"({target}: {verdict(least <= share <= most)})")


def preferences(pairs: list[dict], notes: list[str], entries: int, budget: int | None) -> float:
    chance, by_topic, found = random.Random(0), defaultdict(list), []
    for pair in chance.sample(pairs, len(pairs)):
        by_topic[pair["topic"]].append(pair)
    for user in range(USERS):
        own = [of_topic[user % len(of_topic)] for of_topic in by_topic.values()]
        facts = [pair["preference"] for pair in own] + chance.sample(notes, entries - len(own))
        with overlay(chance.sample(facts, len(facts)), budget) as space:
            found += [pair["preference"] in prompt_for(space, pair["question"]) for pair in own]
    return mean(found)


def changes(changed: list[dict], notes: list[str]) -> None:
    old, new, half = [c["old"] for c in changed], [c["new"] for c in changed], len(notes) // 2
    with overlay([*old, *notes[:half], *new, *notes[half:]], SMALL_BUDGET) as space:
        prompts = [prompt_for(space, change["question"]) for change in changed]
        with space.run("a", prompt=False) as run:
            hits = [[hit.text for hit in run.recall(change["question"])] for change in changed]
    for name, shown, least, most in ("prompts", prompts, 0.85, 0.12), ("recalls", hits, 0, 1):
        has = [(c["old"] in its, c["new"] in its) for c, its in zip(changed, shown, strict=True)]
        report(f"Changes: {name} that have the new fact", mean(new for _, new in has), least)
        report(f"Changes: {name} that mislead", mean(old and not new for old, new in has), 0, most)


def writer_is_told(changed: list[dict], notes: list[str], unrelated: list[str]) -> None:
    """Each fact is forgotten again, so that all meet the same overlay."""
    with overlay([*(c["old"] for c in changed), *notes[:200]]) as space, space.run("a") as run:

        def reply_to(text: str) -> str:
            reply = run.call("remember", {"text": text})
            run.forget(space.store.entries(limit=1)[0].id)
            return reply

        report("The writer is told", mean(c["old"] in reply_to(c["new"]) for c in changed), 0.78)
        hinted = mean("<entries>" in reply_to(text) for text in unrelated)
        report("Unrelated facts (the preferences) that get any hint", hinted, 0, 0.4)
        report("The same for further notes", mean("<entries>" in reply_to(n) for n in notes[200:]))


def nothing_bears(notes: list[str], queries: Path) -> None:
    questions = [record["query"] for record in records(queries)]
    with overlay(notes) as space, space.run("a", prompt=False) as run:
        report(
            f"Queries of {queries.parent.name} that find a note",
            mean(map(bool, map(run.recall, questions))),
        )


def tokens(notes: list[str], tokenizer: str) -> None:
    encoder = Tokenizer.from_file(hf_hub_download(tokenizer, "tokenizer.json")).compile()
    start, shown = datetime(2024, 1, 1, tzinfo=UTC), notes[:200]
    facts = [{"text": text, "stated": start + timedelta(n // 5)} for n, text in enumerate(shown)]
    with overlay(facts) as full, overlay([]) as empty:
        texts = [full.preview("a"), empty.preview("a"), *shown]
    assert all(text in texts[0] for text in shown)
    whole, frame, *own = map(len, encoder.encode_batch(texts, padding=None, truncation=None))
    report("Of the tokens that entries add, those of their text", sum(own) / (whole - frame), 0.65)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tokenizer", default="openai-community/gpt2", help="a name on the hub")
    parser.add_argument("--unrelated", type=Path, nargs="*", default=[], help="files of `query`s")
    options = parser.parse_args()
    logging.getLogger("spacekit").setLevel(logging.ERROR)
    pairs, changed = (records(options.folder / f"{n}.jsonl") for n in ("preferences", "changes"))
    notes = [note["text"] for note in records(options.folder / "notes.jsonl")]
    changes(changed, notes)
    writer_is_told(changed, notes, [pair["preference"] for pair in pairs])
    for queries in options.unrelated:
        nothing_bears(notes, queries)
    tokens(notes, options.tokenizer)
    report("Preferences, small budget", preferences(pairs, notes, 300, SMALL_BUDGET), 0.94)
    everything = len(notes) + len({pair["topic"] for pair in pairs})
    report("Preferences, default budget", preferences(pairs, notes, everything, None), 0.98)


if __name__ == "__main__":
    main()
