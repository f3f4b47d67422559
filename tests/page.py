"""`spacekit ui` as a real process."""

import signal
import subprocess
from contextlib import contextmanager

from tests.support import BIN


@contextmanager
def served(*arguments, links=2):
    """Yields the links that it prints: the starter's, the view-only one, then people's."""
    command = [BIN / "spacekit", "ui", "--port", "0", "--no-open", "--actor", "kim", *arguments]
    with subprocess.Popen(command, stdout=-1, stderr=-1, text=True) as process:
        try:
            lines = [process.stdout.readline() for _ in range(links)]
            assert lines[0].startswith("http://127.0.0.1:"), process.stderr.read()
            yield [line.split()[-1] for line in lines]
        finally:
            process.send_signal(signal.SIGINT)
        assert "Traceback" not in (errors := process.stderr.read()), errors
    assert process.returncode == 0


def base_of(link):
    return link.partition("/?")[0]
