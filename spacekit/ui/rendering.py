"""Templates, and Markdown that can be trusted no more than any other text."""

import json
import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import lru_cache, partial
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup, escape
from starlette.responses import HTMLResponse

from spacekit.core import limits
from spacekit.core.credentials import SHORTEST, redact
from spacekit.core.text import count, nothing_hidden, shortened, visible
from spacekit.definitions.names import AGENT, MEMORY
from spacekit.runtime.tracing import timeline
from spacekit.ui import fields, graph, wording

_LONGEST_RENDERED = 500_000


class _Markdown(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return True  # A refused link would show as Markdown. `_link` decides which work.


def _link(_: Any, tokens: Sequence[Token], index: int, *__: Any) -> str:
    """Only web and mail links work. A relative one would lead into this page's own routes."""
    url = str(tokens[index].attrs["href"])
    works = re.match("https?://|mailto:", url, re.IGNORECASE)
    return f'<a {"href" if works else "title"}="{escape(url)}">'


def _image(_: Any, tokens: Sequence[Token], index: int, *__: Any) -> str:
    token = tokens[index]
    return f'<span class="tag">image: {escape(token.content or token.attrs["src"])}</span>'


def _cell(_: Any, tokens: Sequence[Token], index: int, *__: Any) -> str:
    return f"<{tokens[index].tag}>"  # Without its inline style, which the page's policy forbids.


@lru_cache(maxsize=16)
def markdown(text: str) -> Markup:
    """No raw HTML, no link that runs a script, no image to fetch, and no credential."""
    text = redact(text)
    if len(text) <= _LONGEST_RENDERED:
        parser = _Markdown("js-default")
        parser.add_render_rule("link_open", _link)
        parser.add_render_rule("image", _image)
        parser.add_render_rule("th_open", _cell)
        parser.add_render_rule("td_open", _cell)
        tokens = parser.parse(visible(text))
        # The parser drops text that is nested too deeply, so such a text is shown unrendered.
        if all(token.level < parser.options["maxNesting"] - 2 for token in tokens):
            return Markup(parser.renderer.render(tokens, parser.options, {}))
    return Markup('<pre class="wrap">{}</pre>').format(escape(visible(text)))


def _moment(time: datetime) -> Markup:
    return Markup(time.strftime("<time>%Y-%m-%d %H:%M:%S UTC</time>"))


def _with_code_spans(message: str) -> Markup:
    """One of the library's messages, with what it puts in backticks set as code."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(visible(redact(message))))))


def _without_credentials(value: object) -> object:
    """Every value that a template shows passes here. Markup is made of values that have passed."""
    return redact(value) if type(value) is str and len(value) >= SHORTEST else value


def _carry(values: Mapping[str, object]) -> Markup:
    """Hidden fields. They are not shown, and go back as they came, even with a credential."""
    return Markup(
        "".join(
            f'<input type="hidden" name="{escape(name)}" value="{escape(value)}">'
            for name, value in values.items()
            if value
        )
    )


def _cut(text: str, most: int) -> str:
    return shortened(redact(text), most)  # Half a credential would not be known for one.


_TEMPLATES = Environment(
    loader=PackageLoader("spacekit.ui"),
    autoescape=True,
    finalize=_without_credentials,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters.update(markdown=markdown, moment=_moment, counted=count, visible=visible)
_TEMPLATES.filters.update(
    cut=_cut, coded=_with_code_spans, json=partial(json.dumps, ensure_ascii=False)
)
_TEMPLATES.filters.update(exactly=wording.exactly, advice=wording.for_the_page)
_TEMPLATES.filters.update(unhidden=nothing_hidden, fingerprint=fields.fingerprint)
_TEMPLATES.filters.update(digits="{:,}".format)
_TEMPLATES.globals.update(timeline=timeline, wording=wording, limits=limits, layout=graph)
_TEMPLATES.globals.update(AGENT=AGENT, MEMORY=MEMORY, fields=fields, carry=_carry)


def render(template: str, values: Mapping[str, Any], status: int = 200) -> HTMLResponse:
    html = _TEMPLATES.get_template(f"{template}.html").render(values)
    return HTMLResponse(html.encode(errors="backslashreplace"), status)
