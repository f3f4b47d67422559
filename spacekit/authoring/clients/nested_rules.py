"""A client's rule from a subfolder, as a memory that keeps to that folder."""

import json

from spacekit.authoring.clients.generated import Bound
from spacekit.authoring.clients.glob_dialects import below
from spacekit.authoring.files import encode_like
from spacekit.authoring.header_repair import entries_of, repaired
from spacekit.authoring.header_scope import HeaderScope
from spacekit.definitions.document import HANDLER, decode
from spacekit.definitions.globs import HEADER_KEYS
from spacekit.definitions.names import MEMORY
from spacekit.definitions.parser import parse_memory
from spacekit.definitions.settings import fold

_SCOPE_KEYS = {*map(fold, (*HEADER_KEYS, "alwaysApply"))}


def named_for(folder: str, name: str) -> str:
    """`web/AGENTS` for `AGENTS`. A name from adding a whole folder has that already."""
    start = "/".join(part.lstrip(".") for part in folder.split("/"))
    return name if f"/{start.rpartition('/')[2]}/" in f"/{name}" else f"{start}/{name}"


def with_header_for_folder(name: str, data: bytes, folder: str) -> bytes:
    """Its globs then start from the project's top. One that applies only on request stays so."""
    file = parse_memory(name, data)
    if not file.draft or (scope := HeaderScope.of(file)).on_request:
        return data
    header, body = HANDLER.split(text) if HANDLER.detect(text := decode(data)) else ("", text)
    others = (one for one in entries_of(header) if fold(one.partition(":")[0]) not in _SCOPE_KEYS)
    paths = json.dumps([below(folder, glob) for glob in scope.globs or ["**"]], ensure_ascii=False)
    lines = "".join(f"{one.strip()}\n" for one in others if one.strip())
    return encode_like(data, f"---\n{lines}paths: {paths}\n---\n{body}")


def is_same_rule(rule: Bound, text: str, folder: str) -> bool:
    """Whether adding this text from a file in `folder` would give that seed, for those paths."""
    name, (data, _) = rule.memory.name, repaired(MEMORY, text.encode(), False)
    file = parse_memory(name, with_header_for_folder(name, data, folder))
    has_seed = file.draft and file.draft.seed.strip() == rule.memory.seed.strip()
    return bool(has_seed and set(HeaderScope.of(file).globs) == set(rule.read.paths))
