"""Edit authors' files one editor at a time, and keep their line ends."""

import codecs
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Take turns with other threads and processes, with no lock file. Windows has no such lock."""
    if sys.platform == "win32":
        yield
    else:
        import fcntl

        descriptor = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)


def encode_like(original: bytes, text: str) -> bytes:
    """`text`, an edit of the decoded `original`, with that file's BOM and line ends."""
    bom = codecs.BOM_UTF8 if original.startswith(codecs.BOM_UTF8) else b""
    old = original.removeprefix(bom).splitlines(keepends=True)
    new = text.encode(errors="surrogatepass").splitlines()  # The parser refuses a surrogate.
    first_end = re.search(rb"\r\n?|\n", original)
    usual = first_end[0] if first_end else b"\n"
    unended = bool(old) and not old[-1].endswith((b"\r", b"\n"))
    if unended:
        old[-1] += usual
    bare, most = [line.rstrip(b"\r\n") for line in old], min(len(old), len(new))
    head = next((n for n in range(most) if bare[n] != new[n]), most)
    tail = next((n for n in range(most - head) if bare[~n] != new[~n]), most - head)
    between = dict(zip(bare[head : len(old) - tail], old[head:], strict=False))
    middle = [between.get(line, line + usual) for line in new[head : len(new) - tail]]
    lines = old[:head] + middle + old[len(old) - tail :]
    if unended and lines:
        lines[-1] = lines[-1].rstrip(b"\r\n")
    return bom + b"".join(lines)
