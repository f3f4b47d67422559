"""The command line: options in, text out."""

import atexit
import gc


def main() -> None:
    # Most of a command's objects are modules that live until it ends, so seldom look for cycles,
    # and not at all on the way out. That saves a tenth of a short command's time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    from spacekit.cli.app import run_command

    run_command()
