"""Keep secrets out of reports that quote files with errors."""

from typing import Any

from spacekit.credentials import redact


def redacted(value: Any) -> Any:
    """A JSON value with no credential in any of its texts."""
    if isinstance(value, dict):
        return {redacted(key): redacted(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [redacted(item) for item in value]
    return redact(value) if isinstance(value, str) else value
