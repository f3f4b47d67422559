"""Who may see the page and who may change things. It is checked here, for every request."""

import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from spacekit import RefusedError
from spacekit.core.text import digest
from spacekit.listener import LOOPBACK
from spacekit.runtime.input_checks import checked_name
from spacekit.runtime.tracing.audit import actor_name

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


@dataclass(frozen=True)
class Link:
    """One person's access. It lasts as long as the process."""

    name: str
    manage: bool
    label: str
    instance: str | None = None
    """The only instance that it opens, if it is limited to one."""
    token: str = field(default_factory=secrets.token_urlsafe, repr=False)
    cookie: str = field(default_factory=secrets.token_urlsafe, repr=False)

    @property
    def edits_files(self) -> bool:
        """The files serve every instance."""
        return self.manage and not self.instance

    def url(self, base: str) -> str:
        return f"{base}/?token={self.token}"


def links_for(actor: str | None, people: Sequence[str], read_only: bool) -> list[Link]:
    """A link for `actor`, a view-only one, then one for each `NAME[:PERMISSION[:INSTANCE]]`."""
    links = [Link(actor_name(actor), not read_only, "you"), Link("viewer", False, "view only")]
    for person in people:
        name, colon, permission = person.partition(":")
        permission, is_limited, instance = permission.partition(":")
        if colon and permission not in ("view", "manage"):
            message = f"'{permission}' is not a permission."
            raise RefusedError(message, "Write NAME, NAME:manage, NAME:view or NAME:view:INSTANCE.")
        manage = permission != "view" and not read_only
        only = checked_name("A link's instance", instance) if is_limited else None
        label = f"{name} ({'manage' if manage else 'view'}{f' {only}' if only else ''})"
        links.append(Link(checked_name("A person's name", name), manage, label, only))
    return links


RefusalPage = Callable[[int, str, str], Response]


class AccessCheck:
    """Lets a request through only with a known host, origin and cookie; and sets `state.link`."""

    def __init__(
        self, app: ASGIApp, links: Sequence[Link], hosts: Sequence[str], deny: RefusalPage
    ) -> None:
        self._app, self._deny = app, deny
        self._hosts = {host.lower() for host in (*LOOPBACK, *hosts)}
        # Looking up a digest takes no longer for a guess that is nearly right.
        self._by_token = {digest(link.token): link for link in links}
        self._by_cookie = {digest(link.cookie): link for link in links}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        early_response = self._check(Request(scope)) if scope["type"] == "http" else None
        await (early_response or self._app)(scope, receive, send_with_headers)

    def _check(self, request: Request) -> Response | None:
        host, origin = request.headers.get("host", "").lower(), request.headers.get("origin")
        name, _, port = host.rpartition(":")
        if host not in self._hosts and not (port.isdigit() and name in self._hosts):
            advice = "Start `spacekit ui` with `--allowed-host` for that name."
            return self._deny(403, "The page is not served under this host name.", advice)
        changes = request.method not in ("GET", "HEAD")
        if (changes or origin is not None) and origin not in (f"http://{host}", f"https://{host}"):
            return self._deny(403, "The request came from another site.", "Use the page itself.")
        if request.scope["path"].startswith("/static/"):
            return None
        # Browsers share cookies between ports, and keep one for each name that they were given.
        cookie = f"spacekit-{port}" if port.isascii() and port.isdigit() else "spacekit"
        if "token" in request.query_params and not changes:
            return self._sign_in(request, cookie)
        if not (link := self._by_cookie.get(digest(request.cookies.get(cookie, "")))):
            return self._unknown()
        if changes and not link.manage:
            return self._deny(403, "This link can only view.", "Ask for one that can manage.")
        request.state.link = link
        return None

    def _sign_in(self, request: Request, cookie: str) -> Response:
        if not (link := self._by_token.get(digest(request.query_params["token"]))):
            return self._unknown()
        response = RedirectResponse("/", 303)
        secure = request.scope["scheme"] == "https"
        response.set_cookie(cookie, link.cookie, httponly=True, samesite="lax", secure=secure)
        return response

    def _unknown(self) -> Response:
        advice = "Open the link that spacekit ui printed. Each start makes new links."
        return self._deny(401, "This page needs a link with a token.", advice)
