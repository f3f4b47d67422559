"""`pack` and `verify`: make a bundle, and check one."""

import os
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from spacekit import Space
from spacekit.cli import options as opt
from spacekit.cli.output import note, print_json, say
from spacekit.core.text import count, one_line
from spacekit.definitions.sources.bundle import BundleSource, Manifest


def pack(
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="FILE", help="Where to write the bundle.")
    ],
    ref: opt.RefOption = None,
    test: Annotated[bool, typer.Option(help="Refuse a Space whose cases fail.")] = True,
    space: opt.SpaceOption = None,
    as_json: opt.JsonOption = False,
) -> None:
    """Validate and test the Space, then write its memories and agents as one reproducible file.

    Example: spacekit pack --space sample_space -o dist/space.zip
    """
    if output == "-" or not os.path.basename(output):
        raise typer.BadParameter("name a file, such as dist/space.zip.", param_hint="--output")
    with Space.open(opt.space_path(space), ":memory:", ref=ref) as opened:
        packed = opened.pack(output, test=test)
    for finding in packed.warnings:
        note(f"warning: {finding} {finding.help}")
    _report("Packed", Path(output), packed, as_json)


def verify(
    bundle: Annotated[Path, typer.Argument(metavar="FILE", help="The bundle.")],
    digest: Annotated[
        str | None,
        typer.Option("--digest", metavar="SHA256", help="Refuse a bundle with any other digest."),
    ] = None,
    as_json: opt.JsonOption = False,
) -> None:
    """Check every file of a bundle against its digest.

    Example: spacekit verify dist/space.zip
    """
    with closing(BundleSource(bundle, digest)) as source:
        _report("Verified", bundle, source.manifest, as_json)


def _report(done: str, path: Path, manifest: Manifest, as_json: bool) -> None:
    if as_json:
        print_json({"path": str(path), **manifest.as_dict()})
        return
    say((done, "green"), f" {one_line(str(path))}: {count(len(manifest.files), 'file')}")
    if manifest.name:
        say(f"name    {manifest.name}")
    say(f"digest  {manifest.digest}")
    changes = (", with uncommitted changes" if manifest.dirty else "", "yellow")
    say(f"commit  {manifest.commit or 'none'}", changes)
