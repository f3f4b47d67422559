"""What a trace keeps of a run's inputs and paths."""

from collections.abc import Callable, Mapping, Sequence

from spacekit import limits
from spacekit.text import shortened

_MARGIN = 4_096
"""A secret that is cut is not found. So more is searched than is kept, and its end is dropped."""


def traced_paths(paths: Sequence[str], redact: Callable[[str], str]) -> list[str]:
    return [
        shortened(redact(path), limits.GLOB_CHARACTERS) for path in paths[: limits.TRACED_PATHS]
    ]


def _redacted_under(name: str, value: str, redact: Callable[[str], str]) -> str:
    """An input's name can say what it is, as `password` or `card` does."""
    label, text = f"{name}: ", redact(f"{name}: {value}")
    return text.removeprefix(label) if text.startswith(label) else redact(value)


def traced_inputs(
    inputs: Mapping[str, str], redact: Callable[[str], str]
) -> tuple[dict[str, str], bool]:
    """The first 64 KB of their names and values, redacted, and whether that cut them."""
    kept, room = dict[str, str](), limits.TRACED_INPUT_BYTES
    for name, value in inputs.items():
        room -= len(name.encode())
        if room < 0:
            return kept, True
        is_whole = len(value) <= room + 2 * _MARGIN
        text = _redacted_under(name, value[: room + 2 * _MARGIN], redact)
        text = text if is_whole else text[:-_MARGIN]
        data = text.encode(errors="surrogatepass")
        if len(data) > room or not is_whole:
            kept[name] = data[:room].decode(errors="ignore")
            return kept, True
        kept[name] = data.decode(errors="surrogatepass")
        room -= len(data)
    return kept, False
