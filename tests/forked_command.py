"""Run the command in a process that is forked from one which has its modules loaded.

Most of a short command's time is its imports. `make test-quick` saves that with FORK_COMMANDS=1.
`make test` does not, so that a fault of the real start cannot hide.
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from spacekit.cli import main

_FORKS = multiprocessing.get_context("forkserver" if os.name == "posix" else "spawn")
_FORKS.set_forkserver_preload(["tests.loaded_for_commands"])


def run(arguments, cwd, stdin, timeout):
    """Like `subprocess.run`, with the output captured."""
    with tempfile.TemporaryDirectory() as folder:
        streams = [Path(folder, name) for name in ("stdin", "stdout", "stderr")]
        streams[0].write_bytes(stdin)
        start = arguments, cwd or os.getcwd(), dict(os.environ), streams
        process = _FORKS.Process(target=_become_the_command, args=start)
        process.start()
        process.join(timeout)
        if process.is_alive():
            process.kill()
            raise subprocess.TimeoutExpired(arguments, timeout)
        output = (stream.read_bytes() for stream in streams[1:])
        return subprocess.CompletedProcess(arguments, process.exitcode, *output)


def _become_the_command(arguments, cwd, environment, streams):
    for number, path in enumerate(streams):
        os.dup2(os.open(path, os.O_RDWR | os.O_CREAT), number)
    sys.stdin = open(0, encoding="utf-8", closefd=False)  # noqa: SIM115
    sys.argv = ["spacekit", *arguments]
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    main()
