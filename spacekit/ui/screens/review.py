"""The proposals that wait, and the decisions on them."""

from functools import partial

from starlette.responses import Response

from spacekit import RefusedError, SpacekitError, StoreError
from spacekit.admin.review import Decision
from spacekit.core.text import count
from spacekit.ui import fields
from spacekit.ui.visit import Visit
from spacekit.ui.wording import quoted

PICKED = "picked."
"""The prefix of the checkboxes, before a proposal's id. Each one's value names the proposal."""


def review(v: Visit) -> Response:
    memory, agent, run = (
        v.get("memory") or None,
        v.get("agent") or None,
        fields.an_id(v.get("run")) or None,
    )
    page = v.paged(partial(v.space.review.pending, memory=memory, agent=agent, run=run))
    return v.render("review", page=page)


def decide(v: Visit) -> Response:
    """On the proposal `id`, or else on all that are picked. One that fails stops no other."""
    if (verdict := v.get("verdict")) not in ("approved", "rejected"):
        raise RefusedError("No decision was given.", "Approve or reject.")
    if id := v.get("id"):
        decision = _decide(v, id, _correction(v))
        return v.back(_in_words(decision, v.get("shown")), decision.warnings)
    if not (picked := v.prefixed(PICKED)):
        raise RefusedError("No proposal is selected.", "Tick those to decide on.")
    if verdict == "approved" and v.get("unseen"):
        unseen = f"{fields.whole('Unseen', v.get('unseen')):,} of them had not been in view."
        question = f"Approve {count(len(picked), 'proposal')}?"
        v.confirm(question, [unseen, *picked.values()], "Approve")
    failures, said, warnings = [], [], list[str]()
    for id, shown in picked.items():
        try:
            said.append(_in_words(decision := _decide(v, id, None), shown))
            warnings += decision.warnings
        except StoreError:
            raise
        except SpacekitError as error:
            failures.append(f"Not {verdict}: {shown} {error.message}")
    if not said:
        raise RefusedError("\n".join(failures))
    summary = f"{count(len(said), 'proposal')} {verdict}, of {len(picked):,} selected."
    text = "\n".join([summary, *failures, *said])
    return v.back(text, list(dict.fromkeys(warnings)), is_whole=not failures)


def _in_words(decision: Decision, shown: str) -> str:
    """`shown` is how its row named the proposal, before any correction."""
    if not decision.entry or decision.outcome == "forgotten":
        return f"{'Approved' if decision.entry else 'Rejected'}: {shown}"
    remark = ", and it was there already" if decision.outcome == "duplicate" else ""
    return f"Approved{remark}: {quoted(decision.entry.text)}"


def _correction(v: Visit) -> str | None:
    """A proposal's text never changes, so only the person can have edited the field."""
    return v.get("text") if "text" in v.fields and v.edits({"text": ""}).made else None


def _decide(v: Visit, id: str, correction: str | None) -> Decision:
    if v.get("verdict") == "approved":
        return v.space.review.approve(id, correction, actor=v.link.name)
    return v.space.review.reject(id, v.get("reason"), actor=v.link.name)
