"""The command line: options in, text out."""

from spacekit.cli.app import main

__all__ = ["main"]
