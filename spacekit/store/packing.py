"""Keep the events of a prompt small. Most of each is digests, field names and references.

Those are deflated into a column of their own. What a caller said, and the ids of entries, stay
plain JSON, so that SQL can search them and an operator can see that erasure took them.
"""

import json
import zlib

from spacekit.text import canonical_json

_WORTH_PACKING = 100
"""The length of an event's references, which only the events of a prompt reach."""
_PACKED_FIELDS = {
    *("agent_digest", "bundle", "commit", "digest"),
    *("characters", "load", "memory", "omitted", "shown"),
}
_WINDOW = -12
_PHRASES = (
    b'"optional":true,"removed":0,"mode":"keyword","hits":[],"load":"relevant","load":"on-demand"'
    b'[["section","","example",[["key","Not shown. Use `recall` to read or search it."'
    b" older entries left out.Only the best matches for this run's input are shown."
    b'"bundle":"sha256:{"agent_digest":"","bundle":null,"commit":null,"context":{},"inputs":{},'
    b'"notebook":null,"session":null,"warnings":[]}\n{"format":1,"instructions":"","protocol":"'
    b'{"characters":,"digest":"","entries":[],"load":"full","memory":"","omitted":0,"shown":0}\n'
    b'{"blocks":[["","seed",[]]],"description":"","notice":null,"rank":2,"shared":false,'
    b'"versions":{}}'
)
"""Deflate's preset dictionary. It is part of the store's format: never edit it."""


def pack(data: str, refs: str | None) -> tuple[str, str | None, bytes]:
    """The columns `data`, `refs` and `packed` of an event."""
    if refs is None or len(refs) < _WORTH_PACKING:
        return data, refs, b""
    plain = json.loads(data)
    moved = {name: plain.pop(name) for name in list(plain) if _is_packed(name, plain[name])}
    deflate = zlib.compressobj(wbits=_WINDOW, memLevel=4, zdict=_PHRASES)
    packed = deflate.compress(f"{canonical_json(moved)}\n{refs}".encode()) + deflate.flush()
    return canonical_json(plain), None, packed


def _is_packed(name: str, value: object) -> bool:
    return name in _PACKED_FIELDS or not value


def unpack(data: str, refs: str | None, packed: bytes) -> tuple[str, str | None]:
    """The `data` and `refs` that `pack` was given."""
    if not packed:
        return data, refs
    text = zlib.decompressobj(_WINDOW, _PHRASES).decompress(packed).decode()
    moved, _, refs = text.partition("\n")
    return canonical_json(json.loads(data) | json.loads(moved)), refs
