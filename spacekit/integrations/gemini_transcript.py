"""When Gemini CLI last compressed a session's history, and so lost what a hook had given it.

No event tells that. `PreCompress` comes before every request, whether or not it then compresses.
"""

import json
import mmap
from contextlib import suppress
from datetime import datetime

_AFTER_A_SUMMARY = b'"Got it. Thanks for the additional context!"'
"""It records this as the model's reply to the summary."""


def last_compression(transcript: str) -> datetime | None:
    with (
        suppress(OSError, ValueError, KeyError, TypeError),
        open(transcript, "rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as lines,
    ):
        if (at := lines.rfind(_AFTER_A_SUMMARY)) >= 0:
            lines.seek(lines.rfind(b"\n", 0, at) + 1)
            return datetime.fromisoformat(json.loads(lines.readline())["timestamp"])
    return None
