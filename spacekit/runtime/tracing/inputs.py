"""What a trace keeps of a run's inputs."""

from collections.abc import Mapping

from spacekit import limits
from spacekit.credentials import redact


def traced_inputs(inputs: Mapping[str, str]) -> tuple[dict[str, str], bool]:
    """The first 64 KB of their names and values, without credentials, and whether that cut them."""
    kept, room = dict[str, str](), limits.TRACED_INPUT_BYTES
    for name, value in inputs.items():
        room -= len(name.encode())
        if room < 0:
            return kept, True
        data = redact(value).encode(errors="surrogatepass")  # A cut credential would not be found.
        if len(data) > room:
            kept[name] = data[:room].decode(errors="ignore")
            return kept, True
        kept[name] = data.decode(errors="surrogatepass")
        room -= len(data)
    return kept, False
