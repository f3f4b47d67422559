"""`spacekit ui` as a real process, and a browser for it."""

import os
import shutil
import signal
import subprocess
from contextlib import contextmanager

from tests.support import BIN

CHROMIUM = ("chromium", "chromium-browser", "google-chrome")
NO_CONNECTIONS = [
    f"--disable-{what}" for what in ("background-networking", "component-update", "sync", "quic")
]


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
    assert process.returncode == 0, (process.returncode, errors)


def base_of(link):
    return link.partition("/?")[0]


def program(*names):
    """The first that is installed, on the machine or by `scripts/need-programs.sh`."""
    folders = [os.environ["PATH"], "/usr/sbin", *(str(BIN.parent / n / "bin") for n in names)]
    return next(filter(None, (shutil.which(n, path=os.pathsep.join(folders)) for n in names)), None)


def chromium(playwright):
    """The machine's own, or else Playwright's."""
    return playwright.chromium.launch(executable_path=program(*CHROMIUM), args=NO_CONNECTIONS)
