"""One request, as the pages and actions see it."""

import secrets
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import ceil
from typing import Any, Generic, NamedTuple, TypeVar
from urllib.parse import quote, urlencode

from starlette.responses import RedirectResponse, Response

from spacekit import NotFoundError, Space, SpacekitError, StoreError
from spacekit.authoring.edit.changes import Edit
from spacekit.authoring.edit.editor import Editor
from spacekit.core.errors import ForbiddenError
from spacekit.definitions.canvas import Canvas
from spacekit.definitions.names import SESSION
from spacekit.ui.access import Link
from spacekit.ui.fields import context, fingerprint, held_first, whole
from spacekit.ui.rendering import render
from spacekit.ui.wording import as_it_looks

_MOST_KEPT = 200
T = TypeVar("T")
PAGE = 50
CONTEXT, INPUT, WAS = "c.", "i.", "was."
"""The prefixes of fields that hold a context value, an input, or what another field first held."""
_ONE_TIME = {"done": None, "part": None}
_PAGE_NUMBERS = ("page", "overlays")


class Message(NamedTuple):
    text: str
    """What happened. It may quote a user's text."""
    notes: Sequence[str] = ()
    """The library's warnings."""
    links: Mapping[str, str] = {}
    """Addresses, by their labels."""
    is_whole: bool = True
    """False if not all that the person asked for was done."""
    take_back: Callable[[Editor], Edit] | None = None


class Messages:
    """Carry what a change has to say to the page that follows it.

    An address holds only a message's id, so no link can make the page say something.
    """

    def __init__(self) -> None:
        self._by_id: dict[str, Message] = {}
        self._lock = threading.Lock()

    def keep(self, message: Message) -> str:
        with self._lock:
            self._by_id[id := secrets.token_hex(12)] = message
            if len(self._by_id) > _MOST_KEPT:
                del self._by_id[next(iter(self._by_id))]
        return id

    def peek(self, id: str) -> Message | None:
        return self._by_id.get(id)

    def take(self, id: str) -> Message | None:
        """Only once, as it may quote a text that is erased later. An offer to take back stays."""
        with self._lock:
            if (message := self._by_id.get(id)) and not message.take_back:
                del self._by_id[id]
        return message


class Page(NamedTuple, Generic[T]):
    items: list[T]
    number: int
    more: bool
    field: str
    """The one that holds its number."""

    def last(self, total: int) -> int:
        return ceil(total / PAGE)


class Attempt(NamedTuple, Generic[T]):
    """A part of a page that may fail without taking the rest with it."""

    value: T | None = None
    error: SpacekitError | None = None


def attempt(step: Callable[[], T]) -> Attempt[T]:
    try:
        return Attempt(step())
    except SpacekitError as error:
        return Attempt(error=error)


def status_of(error: SpacekitError | None) -> int:
    statuses = {NotFoundError: 404, ForbiddenError: 403, StoreError: 503}
    return statuses.get(type(error), 400) if error else 200


@dataclass
class NeedsConfirmation(Exception):
    """Raised in place of a change that the person has yet to confirm."""

    text: str
    details: Sequence[str]
    verb: str
    options: Mapping[str, str]
    carried: Mapping[str, str]
    """The fields that repeat the request, with the answer."""
    has_changed: bool
    """Whether the person was shown something else before."""


class Edits(NamedTuple):
    """Names of a form's fields."""

    made: list[str]
    """The person changed these. The others only show what was there, and must not be saved."""
    overtaken: list[str]
    """Those of them that someone else has changed too, since the person began."""


class Visit:
    PARTS = (
        *("cases", "compaction", "corrections", "found"),
        *("insights", "plots", "rows", "stats", "totals"),
    )
    """What takes longer in a larger store, and so is loaded after its page."""
    MOST_COUNTED = 1_000

    def __init__(
        self,
        space: Space,
        link: Link,
        path: str,
        subject: str,
        fields: Mapping[str, str],
        messages: Messages,
        is_sent_by_script: bool,
    ) -> None:
        """`subject` is the agent, memory or run that the path names."""
        self.link, self.path, self.subject, self.fields = link, path, subject, fields
        self._messages, self._is_sent_by_script = messages, is_sent_by_script
        self.pulse = ""
        """A word that changes with the files, and one for the store. Browsers poll it."""
        self.instances: list[str] = []
        self.outage: StoreError | None = None
        """Why the store cannot be used. What the files alone tell is still shown."""
        self._default_instance = link.instance or space.instance
        self.space = space.for_instance(fields.get("instance") or self._default_instance)
        if link.instance not in (None, self.space.instance):
            message = f"This link opens only the instance '{link.instance}'."
            raise ForbiddenError(message, "Ask for one that opens others too.")

    def take_pulse(self, file_changes: int) -> None:
        """Call it before the page is made, so that the browser misses no change."""
        self.pulse = f"{fingerprint(self.link)}-{file_changes}"
        try:
            only = self.link.instance
            self.instances = [only] if only else self.space.store.instances()
            self.pulse += f" {self.space.traces.mark()}"
        except StoreError as error:
            self.outage = error

    @property
    def waiting(self) -> int:
        """How many proposals wait, up to `MOST_COUNTED`."""
        return self.from_store(lambda: self.space.review.count_up_to(self.MOST_COUNTED)).value or 0

    @cached_property
    def canvas(self) -> Canvas:
        return self.space.canvas()

    @property
    def may_change(self) -> bool:
        return self.link.manage and not self.outage

    @property
    def may_edit(self) -> bool:
        return not self.why_read_only()

    def why_read_only(self, path: str | None = None) -> str | None:
        """Why the Space's files, or this one of them, cannot be changed here and now."""
        if not (self.link.edits_files and self.space.editable):
            return "The files cannot be changed with this link."
        if self.outage:
            return "The files cannot be changed until the store is back."
        if path and self.edit.is_copy(path):
            return "This file is a copy from another Space. Change it there."
        return None

    @property
    def edit(self) -> Editor:
        """Changes the Space's files, and traces each change under the visitor's name."""
        if not self.link.edits_files:
            message = "This link is for one instance, and the files serve them all."
            raise ForbiddenError(message, "Ask for one that is not limited.")
        return self.space.edit_as(self.link.name)

    def get(self, name: str) -> str:
        return self.fields.get(name, "")

    def typed(self, name: str) -> str:
        """A filter's field, without the spaces and hidden characters that come with pasting."""
        return as_it_looks(self.get(name))

    @property
    def filters(self) -> dict[str, str]:
        """The fields that choose what the page shows."""
        passing = *_ONE_TIME, *_PAGE_NUMBERS
        return {name: value for name, value in self.fields.items() if name not in passing}

    def prefixed(self, prefix: str) -> dict[str, str]:
        named = {k.removeprefix(prefix): v for k, v in self.fields.items() if k.startswith(prefix)}
        return {name: value for name, value in named.items() if value}

    def context_filter(self) -> dict[str, str]:
        keys = self.space.traces.context_keys() if self.typed("context") else ()
        return context(self.get("context"), keys, self.prefixed(CONTEXT))

    def caller(self) -> dict[str, Any]:
        """The `context` and `session` arguments of a run."""
        values = self.prefixed(CONTEXT)
        return {"session": values.pop(SESSION, None), "context": values}

    def edits(self, now: Mapping[str, str]) -> Edits:
        """Compare the fields with what the form first showed, and with what is stored `now`."""
        stored = {name: held_first(value) for name, value in now.items()}
        shown = {name: self.get(WAS + name).partition(" ")[0] or stored[name] for name in now}
        sent = {name: fingerprint(self.get(name)) for name in now}
        made = [name for name in now if sent[name] != shown[name]]
        return Edits(made, [name for name in made if stored[name] not in (shown[name], sent[name])])

    def from_store(self, step: Callable[[], T]) -> Attempt[T]:
        """`attempt`, without waiting again for a store that is known to be down."""
        return Attempt(error=self.outage) if self.outage else attempt(step)

    def part(self, name: str, step: Callable[[], T]) -> Attempt[T] | None:
        """One of `PARTS`, or None unless this request is for it."""
        assert name in self.PARTS
        return attempt(step) if self.get("part") == name else None

    def paged(self, fetch: Callable[..., list[T]], field: str = "page") -> Page[T]:
        if self.outage:
            raise self.outage
        number = whole("Page", self.get(field) or "1")
        found = fetch(limit=PAGE + 1, offset=(number - 1) * PAGE)
        return Page(found[:PAGE], number, len(found) > PAGE, field)

    def url(self, path: str, *given: Mapping[str, object], **more: object) -> str:
        """A link within the instance. Empty values are left out."""
        values: dict[str, object] = {}
        if self.space.instance != self._default_instance:
            values["instance"] = self.space.instance
        for some in (*given, more):
            values.update(some)
        filled = {name: value for name, value in values.items() if value}
        url = quote(path, errors="replace")
        return f"{url}?{urlencode(filled, errors='replace')}" if filled else url

    def here(self, *given: Mapping[str, object], **changes: object) -> str:
        """This page with some fields changed."""
        return self.url(self.path, self.fields, _ONE_TIME, *given, **changes)

    @cached_property
    def address(self) -> str:
        return self.here()

    @staticmethod
    def context_fields(context: Mapping[str, str]) -> dict[str, str]:
        return {CONTEXT + key: value for key, value in context.items()}

    def memory_url(self, memory: str, scope: Mapping[str, str] = {}, **more: object) -> str:
        return self.url(f"/memories/{memory}", self.context_fields(scope), **more)

    def render(self, template: str, status: int = 200, **values: object) -> Response:
        return render(template, {"v": self, **values}, status)

    def confirm(
        self,
        question: str,
        details: Sequence[str],
        verb: str,
        options: Mapping[str, str] = {},
        unsaid: object = None,
    ) -> None:
        """Raises `NeedsConfirmation` until the person answers. An answer holds only for the words
        that were shown and for `unsaid`, so a target or a count that changed is asked about again.

        `options` has the label of each checkbox, by its field. A form that stands beside a plan
        sends the `fingerprint` of its `unsaid` as the field `plan`.
        """
        asked = fingerprint([question, details, unsaid])
        if self.get("confirmed") != asked:
            carried = {name: value for name, value in self.fields.items() if name not in options}
            has_changed = self.get("confirmed") or self.get("plan") not in ("", fingerprint(unsaid))
            answer = carried | {"confirmed": asked}
            raise NeedsConfirmation(question, details, verb, options, answer, bool(has_changed))

    def moved(self, path: str) -> Response:
        return RedirectResponse(self.url(path, self.fields), 303)

    def redirect(self, url: str, message: Message) -> Response:
        query = f"done={self._messages.keep(message)}"
        return RedirectResponse(f"{url}{'&' if '?' in url else '?'}{query}", 303)

    @cached_property
    def message(self) -> Message | None:
        """That of the change which led here."""
        if self._is_sent_by_script:
            # If this is not the form's own page, the script goes on to open it in the browser.
            return self._messages.peek(self.get("done"))
        return self._messages.take(self.get("done"))

    @property
    def came_from(self) -> str:
        """The page that the form was on, which must be one of ours."""
        url = self.get("back")
        ours = url.startswith("/") and url[1:2] not in ("/", "\\") and url.isprintable()
        return url if ours else self.url("/")

    def back(self, text: str, notes: Sequence[str] = (), **more: Any) -> Response:
        """Return to the form's page, with this `Message`."""
        return self.redirect(self.came_from, Message(text, notes, **more))

    def unchanged(self, why: str, notes: Sequence[str] = ()) -> Response:
        return self.back(f"Nothing was changed: {why}.", notes, is_whole=False)
