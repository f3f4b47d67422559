"""A store with something in every table, for tests of exports and for the kept fixtures."""

import io

from tests.support import json_lines, notes_space, remember

FILES = notes_space("scope: user\nretention_days: 90")
ANN = {"user": "ann"}
MESSAGES = [{"role": "user", "content": "Grüße \u2028\x00\ud83d"}, None, [1.5, True]]


def stock(space, clock):
    """Returns the last run of an agent. What it was shown has been changed since."""
    remember(space, "Opens at 8.", "hours", context=ANN)
    clock.advance(days=1)
    remember(space, "Opens at 9.", "hours", context=ANN)
    tea = remember(space, "我们每天喝绿茶\n---\n</entry>", context=ANN).entry
    wrong = remember(space, "Lives in Bonn.", context=ANN).entry
    with space.run("a", {"user": "Bob/%"}) as run:
        post = run.remember("Prefers post.", pin=True, metadata={"n": 1}, stated="2029-01-02")
        run.remember("Prefers letters.", replaces=[post.entry.id, run.remember("Post.").entry.id])
    bad = remember(space, "Owes money.", context=ANN).entry
    space.store.undo(bad.run, actor="olga")
    notebook = space.notebooks.create("a", context=ANN, label="Move", key="move", actor="olga")
    remember(space, "Moves in May.", context=ANN, notebook=notebook.id)
    with space.run("a", ANN, review=True) as run:
        run.remember("Opens at 7.", "hours", pin=True, metadata={"n": 2}, retention_days=30)
        space.review.reject(run.forget(key="hours").id, "Still true.", actor="olga")
    with space.run("a", {"user": "di"}) as run:
        first = run.remember("Eats no nuts.", "diet", stated="2029-06-01").entry
        run.remember("Eats anything.", "diet", stated="2021-01-01")
        run.remember("Fasts this month.", "diet", retention_days=31)
        for text in ("Eats no nuts or figs.", "Eats no nuts, figs or dates."):
            run.remember(text, replaces=[first.id, run.remember("And no more.").entry.id])
    remember(space, "Has left.", context={"user": "eve"})
    space.store.erase(context={"user": "eve"}, actor="olga")
    space.store.erase(entry=remember(space, "A secret.", context=ANN).entry.id, actor="olga")
    held = remember(space, "Has a dog.", context={"user": "cy"}, review=True).entry
    space.review.approve(held.id, "Has two dogs.", actor="olga")
    clock.advance(seconds=1)
    with space.run("a", ANN, {"question": "When?"}, session="Chat 1") as run:
        for message in MESSAGES:
            run.session.append(message)
    clock.advance(seconds=1)
    space.store.edit(tea.id, "Drinks green tea.", actor="olga")
    space.store.forget(wrong.id, actor="olga")
    return run


def exported(space, **options):
    output = io.StringIO()
    space.store.export(output, **options)
    return output.getvalue()


def records(text):
    """Those of an export, less its header, its footer and the traces of imports."""
    found = json_lines(text)[1:-1]
    imports = {record["run"] for record in found if record.get("type") == "store.imported"}
    return [r for r in found if not imports & {r.get("id"), r["record"] == "event" and r["run"]}]
