"""`review`: decide on the writes that wait for a person."""

from collections.abc import Callable
from functools import partial
from typing import Annotated

import typer

from spacekit import Proposal, SpacekitError, StoreError
from spacekit.admin.review import Decision
from spacekit.cli import options as opt
from spacekit.cli.options import read_text
from spacekit.cli.output import indented, moment, note, pairs_as_text, print_json, say
from spacekit.core.text import count, nothing_hidden, one_line
from spacekit.definitions.names import SESSION

app = typer.Typer(
    no_args_is_help=True,
    help="List, approve and reject proposals.\n\nExample: spacekit review list",
)

IdsArgument = Annotated[list[str], typer.Argument(metavar="ID...", help="The proposals' ids.")]


@app.command("list")
def list_(
    location: opt.Location,
    memory: opt.MemoryOption = None,
    agent: opt.AgentOption = None,
    context: opt.ContextOption = None,
    run: Annotated[str | None, typer.Option(metavar="ID", help="Proposed by this run.")] = None,
    limit: opt.LimitOption = 100,
    offset: opt.OffsetOption = 0,
    as_json: opt.JsonOption = False,
) -> None:
    """List the proposals that wait, oldest first.

    Example: spacekit review list --context contract_id=88
    """
    with location.open_store() as opened:
        pending = opened.review.pending
        fetch = partial(pending, memory=memory, agent=agent, context=opt.pairs(context), run=run)
        proposals = opt.paged(fetch, limit, offset, "proposals")
    if as_json:
        print_json({"proposals": [proposal.as_dict() for proposal in proposals]})
        return
    for proposal in proposals:
        _print_proposal(proposal)
    if not proposals:
        note("No proposals wait.")


def _print_proposal(one: Proposal) -> None:
    key = f" [{one_line(nothing_hidden(one.key))}]" if one.key else ""
    origin = [
        moment(one.time),
        f"by {one.agent}",
        f"run {one.run}" + f" and {count(one.repeats, 'other')}" * bool(one.repeats),
        pairs_as_text(one.context | ({SESSION: one.session} if one.session else {})),
        f"notebook {one.notebook}" if one.notebook else "",
        f"expires {moment(one.expires)}" if one.expires else "",
    ]
    pin = {True: ", pinned", False: ", not pinned", None: ""}[one.pin]
    what = f"{key}  {one.action} in {one.memory}{pin}"
    say((one.id, "cyan"), (what, "bold"), ("  " + "  ".join(filter(None, origin)), "dim"))
    say(indented(nothing_hidden(one.text)))
    details = {
        "reason": one.reason,
        "stated": one.stated != one.time and moment(one.stated),
        "kept for": one.retention_days and count(one.retention_days, "day"),
        "metadata": pairs_as_text(one.metadata),
    }
    for label in filter(details.get, details):
        say((f"  {label}: {one_line(str(details[label]))}", "dim"))
    for entry in one.replaces:
        target = entry.id + ", which is pinned" * entry.pinned
        if one.action == "forget":
            say((f"  forgets {target}", "dim"))
        else:
            say((f"  replaces {target}:\n{indented(entry.text, 6)}", "dim"))
    for hit in one.similar:
        say((f"  similar to {hit.id}:\n{indented(hit.text, 6)}", "dim"))
    if one.conflict:
        say((f"  cannot be approved: {one_line(one.conflict)}", "bold red"))


@app.command()
def approve(
    location: opt.Location,
    ids: IdsArgument,
    text: Annotated[
        str | None,
        typer.Option("--text", metavar="TEXT", help="Keep this text instead. - is standard input."),
    ] = None,
    actor: opt.ActorOption = None,
    as_json: opt.JsonOption = False,
) -> None:
    """Make the proposed changes, each by itself. It exits 1 if any could not be made.

    Example: spacekit review approve gebr8f0ahbae --text "Prefers a call."
    """
    if text is not None and len(set(ids)) > 1:
        raise typer.BadParameter("a text corrects one proposal at a time.", param_hint="--text")
    text = read_text("-") if text == "-" else text
    with location.open_store() as opened:
        _decide(ids, partial(opened.review.approve, text=text, actor=actor), as_json)


@app.command()
def reject(
    location: opt.Location,
    ids: IdsArgument,
    reason: Annotated[str | None, typer.Option(metavar="TEXT", help="Why, for the trace.")] = None,
    actor: opt.ActorOption = None,
    as_json: opt.JsonOption = False,
) -> None:
    """Turn proposals down, each by itself. It exits 1 if any no longer waits.

    Example: spacekit review reject gebr8f0ahbae --reason "Not a fact."
    """
    with location.open_store() as opened:
        _decide(ids, partial(opened.review.reject, reason=reason, actor=actor), as_json)


def _decide(ids: list[str], decide: Callable[[str], Decision], as_json: bool) -> None:
    decisions, failures = [], []
    for id in dict.fromkeys(ids):
        try:
            decisions.append(decision := decide(id))
        except SpacekitError as error:
            failures.append({"proposal": id, "message": error.message, "help": error.help})
            note(f"error: {one_line(id)}: {error.message}\nhelp: {error.help}")
            if isinstance(error, StoreError):
                break
        else:
            for warning in decision.warnings:
                note(f"warning: {warning}")
            if not as_json:
                say(_described(decision))
    if as_json:
        print_json({"decisions": [one.as_dict() for one in decisions], "failures": failures})
    if failures:
        raise typer.Exit(1)


def _described(decision: Decision) -> str:
    said = f"rejected {decision.proposal}"
    if entry := decision.entry:
        said = f"approved {decision.proposal}: {decision.outcome} {entry.id} in {entry.memory}"
    return f"{said} (run {decision.run})"
