"""`token`: the bearer tokens of `serve` and `mcp --http`."""

from typing import Annotated

import typer

from spacekit.admin.access.rights import Role, Token
from spacekit.cli import options as opt
from spacekit.cli.output import moment, note, pairs_as_text, print_json, say, table
from spacekit.definitions.names import SESSION

app = typer.Typer(
    no_args_is_help=True,
    help="Manage the bearer tokens of serve and mcp --http.\n\nExample: spacekit token list",
)


@app.command()
def create(
    location: opt.Location,
    agent: Annotated[
        str | None, typer.Argument(metavar="[AGENT]", help="The agent. None with --role.")
    ] = None,
    context: opt.ContextOption = None,
    any_keys: Annotated[
        list[str] | None,
        typer.Option(
            "--any", metavar="KEY", help="For a service: each request supplies it. Repeatable."
        ),
    ] = None,
    own_entries: Annotated[
        bool,
        typer.Option(
            "--own-entries", help="With --any: it can list, correct, erase and export a user's."
        ),
    ] = False,
    role: Annotated[
        Role | None, typer.Option(help="For an operator, whose name is the --label.")
    ] = None,
    session: opt.SessionOption = None,
    expires: Annotated[
        str | None,
        typer.Option(metavar="AGE", help="How long it lasts, as 90d or 12h. By default for ever."),
    ] = None,
    label: Annotated[str | None, typer.Option(metavar="TEXT", help="What it is for.")] = None,
    review: opt.ReviewOption = False,
    actor: opt.ActorOption = None,
    as_json: opt.JsonOption = False,
) -> None:
    """Make a token for an agent, a service or an operator, and print it, this once.

    Example: spacekit token create support --context contract_id=88 --expires 90d
    """
    life = None if expires is None else opt.age(expires)
    if role and (agent or context or any_keys or session or review or own_entries):
        message = "an operator's token takes no AGENT, and none of the options for one."
        raise typer.BadParameter(message, param_hint="--role")
    if role:
        with location.open_any_store() as opened:
            made = opened.tokens.create_for_operator(role, expires=life, label=label, actor=actor)
    elif agent:
        with location.open_space() as opened:
            made = opened.tokens.create(
                agent,
                opt.pairs(context),
                session=session,
                expires=life,
                label=label,
                actor=actor,
                review=review,
                any_keys=any_keys or (),
                own_entries=own_entries,
            )
    else:
        raise typer.BadParameter("name the agent, or pass --role.", param_hint="AGENT")
    if as_json:
        print_json(made.as_dict())
    else:
        print(made.token, flush=True)
        note(f"The token is not shown again. Its id is {made.id}. Expires: {_expiry(made)}.")


@app.command("list")
def list_(
    location: opt.Location,
    agent: opt.AgentOption = None,
    context: opt.ContextOption = None,
    as_json: opt.JsonOption = False,
) -> None:
    """List the tokens, newest first, without their secrets.

    Example: spacekit token list --agent support
    """
    with location.open_store() as opened:
        tokens = opened.tokens.list(agent, opt.pairs(context))
    if as_json:
        print_json({"tokens": [token.as_dict() for token in tokens]})
    else:
        headers = ["ID", "AGENT", "CONTEXT", "CREATED", "EXPIRES", "LABEL", "REVIEW"]
        table(headers, map(_cells, tokens))


@app.command()
def revoke(
    location: opt.Location,
    id: Annotated[str, typer.Argument(metavar="ID", help="The token's id.")],
    actor: opt.ActorOption = None,
    as_json: opt.JsonOption = False,
) -> None:
    """Revoke a token. Every server refuses its next call.

    Example: spacekit token revoke 7m2kq0c9x4ta
    """
    with location.open_store() as opened:
        token = opened.tokens.revoke(id, actor=actor)
    print_json(token.as_dict()) if as_json else say(f"revoked {token.id} of {_whose(token)}")


def _cells(token: Token) -> list[str]:
    context = pairs_as_text(token.context | ({SESSION: token.session} if token.session else {}))
    context = " ".join(filter(None, [context, *(f"{key}=*" for key in token.any_keys)]))
    label, review = token.label or "", "yes" if token.review else ""
    return [token.id, _whose(token), context, moment(token.created), _expiry(token), label, review]


def _whose(token: Token) -> str:
    if token.role:
        return f"{token.actor} ({token.role})"
    return f"{token.agent} (own entries)" if token.own_entries else token.agent


def _expiry(token: Token) -> str:
    expiry = moment(token.expires) if token.expires else "never"
    return f"{expiry} (expired)" if token.expired else expiry
