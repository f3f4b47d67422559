"""What refusing an oversized input costs: `python -m benchmarks.oversized`.

A command's time and memory are those of its whole process. For a request, the memory is what the
server's peak grows by.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from http.client import HTTPConnection
from pathlib import Path
from typing import NamedTuple

from benchmarks.measure import make_space, verdict
from spacekit import Space

SECONDS, MEGABYTES = 1, 200
_SPACEKIT = str(Path(sys.executable).with_name("spacekit"))
_MODEL = "--model mock --base-url http://127.0.0.1:9/v1"  # No request gets as far as that.
COMMANDS = [
    "yes | spacekit remember a",
    "yes | spacekit remember a --from -",
    "yes | spacekit store edit abcdefghjkmn -",
    "yes | spacekit store erase --from - --yes",
    "yes a=1 | head -c 15000000 | spacekit store erase --from - --yes",
    "yes | spacekit example add notes key",
    "yes | spacekit hook a --client claude",
    "yes | spacekit review approve abcdefghjkmn --text -",
    f"yes | spacekit learn a - {_MODEL}",
    f"yes [] | head -c 15000000 | sed '1s/.*/0/' | spacekit learn a - {_MODEL}",
    "spacekit store import - < /dev/zero",
    "spacekit remember a --from - < /dev/zero",
    "spacekit validate --space ../dotted",
    "spacekit validate --space ../braces",
]


def _requests() -> dict[str, tuple[str, object]]:
    """Made late, since a command's peak of memory starts from this process's."""
    many = {str(number): "x" for number in range(250_000)}
    return {
        "2,000,000 session messages": ("/v1/sessions/s/messages", {"messages": [0] * 2_000_000}),
        "1,300,000 empty messages": ("/v1/sessions/s/messages", {"messages": [{}] * 1_300_000}),
        "2,000,000 messages to learn from": ("/v1/learn", {"messages": [0] * 2_000_000}),
        "250,000 inputs": ("/v1/prompt", {"inputs": many}),
        "250,000 context keys": ("/v1/prompt", {"context": many}),
        "250,000 pairs of metadata": ("/v1/remember", {"text": "A.", "metadata": many}),
        "250,000 values to match": ("/v1/recall", {"where": many}),
        "1,000,000 paths": ("/v1/prompt", {"paths": ["a"] * 1_000_000}),
        "2,000,000 paths that are numbers": ("/v1/prompt", {"paths": [0] * 2_000_000}),
        "1,000,000 ids to replace": ("/v1/remember", {"text": "A.", "replaces": ["a"] * 1_000_000}),
        "250,000 unknown fields": ("/v1/prompt", many),
        "A text of 4 MB": ("/v1/remember", {"text": "a " * 2_000_000}),
        "A query of 4 MB": ("/v1/recall", {"query": "a " * 2_000_000}),
        "250,000 arguments of a tool": ("/v1/call", {"name": "recall", "arguments": many}),
        "250,000 inputs that are lists": ("/v1/prompt", {"inputs": dict.fromkeys(many, ())}),
        "A batch of 2,000,000 over MCP": ("/mcp", [0] * 2_000_000),
        "A body of 5 MB": ("/v1/remember", {"text": "a" * 5_000_000}),
    }


class Refusal(NamedTuple):
    input: str
    said: str
    """What the caller was told."""
    seconds: float
    megabytes: float


def of_commands(folder: Path) -> Iterator[Refusal]:
    root = make_space(folder / "space")
    (make_space(folder / "dotted") / "spacekit.toml").write_text("a." * 30_000 + "a = 1")
    globs = json.dumps([f"{number}{'{a,b}' * 9}" for number in range(1_000)])
    make_space(folder / "braces", options=f"paths: {globs}")
    for command in COMMANDS:
        start = time.perf_counter()
        line = "ulimit -v 2000000; " + command.replace("spacekit", _SPACEKIT)
        with subprocess.Popen(
            ["bash", "-c", line],
            cwd=root,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as process:
            said = process.stdout.read()
            usage = os.wait4(process.pid, 0)[2]
        yield Refusal(command, said, time.perf_counter() - start, usage.ru_maxrss / 1024)


def of_requests(folder: Path) -> Iterator[Refusal]:
    with Space.open(root := make_space(folder / "served", options="mode: keyword")) as space:
        headers = {"Authorization": f"Bearer {space.tokens.create('a').token}"}
    headers |= {"Content-Type": "application/json", "Accept": "*/*"}
    command = [_SPACEKIT, "serve", "--port", "0", *_MODEL.split()]
    with subprocess.Popen(
        command, cwd=root, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as server:
        try:
            port = int(server.stdout.readline().rpartition(b":")[2])
            at_rest = _peak(server.pid)
            for name, (route, fields) in _requests().items():
                body, connection = (
                    json.dumps(fields, separators=(",", ":")),
                    HTTPConnection("127.0.0.1", port),
                )
                Path(f"/proc/{server.pid}/clear_refs").write_text("5")  # Resets the peak.
                start = time.perf_counter()
                connection.request("POST", route, body, headers)
                said = connection.getresponse().read().decode()
                yield Refusal(name, said, time.perf_counter() - start, _peak(server.pid) - at_rest)
                connection.close()
        finally:
            server.terminate()


def _peak(pid: int) -> float:
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for one in (*of_commands(Path(folder)), *of_requests(Path(folder))):
            is_met = one.seconds <= SECONDS and one.megabytes <= MEGABYTES
            print(f"{one.seconds:5.2f} s {one.megabytes:4.0f} MB {verdict(is_met):6} {one.input}")
            print(f"    {one.said[:110]!r}")


if __name__ == "__main__":
    main()
