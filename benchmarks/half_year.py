"""Half a year of a support desk, simulated: what `full` and `auto` keep in a small prompt.

Run `python -m benchmarks.half_year`. The script plays the agent, by a fixed seed. Both readers see
the same entries. It also times a run of each within the budget.
"""

import logging
import random
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path

from benchmarks.measure import Result, in_turn
from spacekit import Space
from tests.support import Clock, shown, write_files

USERS, DAYS, BUDGET = 50, 183, 2000
LOADS = "full", "auto"

PINNED = ["Is blind; never send screenshots.", "Is deaf; never call.", "Has a guardian; copy her."]
# Each lasting fact has a value to fill in, and what a user might write when it matters.
LASTING = {
    "The router is a {}.": ["My router keeps restarting", "Is there new firmware for the router?"],
    "Invoices go to the accountant, {}.": ["Where was the last invoice sent?", "I need an invoice"],
    "The shop is closed on {}s.": ["Can an engineer come while the shop is closed?"],
    "Pays by direct debit from {} Bank.": ["Which bank do I pay from?", "My debit bounced"],
    "The contract runs until May, signed by {}.": ["When does my contract end?"],
    "The card terminal, a {}, needs a fixed IP address.": ["The card terminals are offline"],
    "The alarm by {} uses the phone line.": ["Will the alarm work if you cut the line?"],
    "Runs a backup to {} every night.": ["It is slow at night", "Why did our backups fail?"],
}
VALUES = ["Alder", "Birch", "Cedar", "Hazel", "Larch", "Maple", "Rowan", "Willow"]
REPEATS = [
    *("Prefers email.", "prefers email", "Prefers email!", "Prefers  email."),
    *("Prefers to be contacted by email.", "Likes email best.", "Email is the preferred channel."),
]
CITIES = ["Berlin", "Lisbon", "Ghent", "Turin"]
# The junk shares words with the facts and the questions, so that a match has rivals.
JUNK = [
    "ticket {}; status pending",
    "ticket {}; router restarted, waiting for reply",
    "Invoice {} was resent.",
    "Engineer visit {} is booked.",
    "Line test {} was slow.",
    "ticket {} closed",
]
OPENINGS = ["{}", "Hello. {}", "About ticket 4471, which is still pending. {}"]


def files() -> dict[str, str]:
    read = "---\nmemory:\n  read: [{{name: notes, load: {}, budget: {}}}]\n  write: notes\n---\n"
    memory = {"memory/notes.memory.md": "---\nscope: user\nshared: true\n---\n"}
    return memory | {f"agents/{load}.agent.md": read.format(load, BUDGET) for load in LOADS}


class User:
    def __init__(self, number: int) -> None:
        self.context, self.random = {"user": number}, random.Random(number)
        self.pinned = self.random.choice(PINNED)
        self.untold = self.random.sample(sorted(LASTING), len(LASTING))
        self.told: dict[str, tuple[str, int]] = {}
        """For each lasting fact, its text and the day on which it was told."""
        self.is_known = False

    def visit(self, space: Space, day: int, counts: Counter[str]) -> None:
        pick = self.random.choice
        old = [fact for fact, (_, told_on) in self.told.items() if day - told_on >= 30]
        asked = pick(old) if old else None
        question = pick(OPENINGS).format(pick(LASTING[asked]) if asked else "Any news?")
        for load in LOADS if self.is_known else ():
            texts = shown(space.preview(load, self.context, {"question": question}))
            counts.update({f"{load} prompts": 1, f"{load} pinned": self.pinned in texts})
            if asked:
                counts.update({f"{load} asked": 1, f"{load} found": self.told[asked][0] in texts})
        with space.run("auto", self.context, prompt=False) as run:
            if not self.is_known:
                self.is_known = run.remember(self.pinned, pin=True).entry.pinned
            if self.untold and self.random.random() < 0.5:
                fact = self.untold.pop()
                self.told[fact] = run.remember(fact.format(pick(VALUES))).entry.text, day
            if self.random.random() < 0.3:
                run.remember(pick(REPEATS))
            if self.random.random() < 0.05:
                run.remember(f"Lives in {pick(CITIES)}.", key="city")
            for _ in range(self.random.randint(1, 3)):
                run.remember(pick(JUNK).format(self.random.randint(1000, 9999)))


def simulate(space: Space, clock: Clock, users: int = USERS) -> Counter[str]:
    counts, everybody = Counter[str](), [User(number) for number in range(users)]
    for day in range(DAYS):
        clock.advance(days=1)
        for user in everybody:
            if user.random.random() < 1 / 3:
                user.visit(space, day, counts)
    return counts


def cost_within_budget(space: Space) -> Result:
    def read(load: str) -> None:
        space.run(load, context, {"question": "Which fact is it?"}).close()

    context = {"user": "within the budget"}
    with space.run("auto", context) as run:
        run.remember_many(f"Fact number {number} of this user." for number in range(20))
    timings = in_turn(partial(read, "auto"), partial(read, "full"), rounds=2000)
    return Result("A run with auto within its budget, against one with full", *timings, most=1.1)


def main() -> None:
    logging.getLogger("spacekit").setLevel(logging.ERROR)
    clock = Clock()
    with (
        tempfile.TemporaryDirectory() as folder,
        Space.open(write_files(Path(folder), files()), ":memory:", clock=clock) as space,
    ):
        counts = simulate(space, clock)
        for load in LOADS:
            pinned, prompts = counts[f"{load} pinned"], counts[f"{load} prompts"]
            found, asked = counts[f"{load} found"], counts[f"{load} asked"]
            print(f"{load}: the pinned fact is in {pinned:,} of {prompts:,} prompts;", end=" ")
            print(f"an old fact is in {found:,} of {asked:,} that ask for it ({found / asked:.1%})")
        compacted = space.store.compact("notes", actor="benchmark")
        print(f"compact, with no model: from {compacted.before:,} entries to {compacted.after:,}")
        print(cost_within_budget(space))


if __name__ == "__main__":
    main()
