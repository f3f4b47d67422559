from spacekit.definitions.clients import CLIENTS

ALL = tuple(CLIENTS)


def files_in(top):
    """What git would see: each file's bytes, and None for each folder."""
    return {
        path.relative_to(top).as_posix(): path.read_bytes() if path.is_file() else None
        for path in top.rglob("*")
        if not {".git", ".spacekit"} & set(path.relative_to(top).parts)
    }


def outcomes(done):
    return {file.path: file.outcome for file in done.files}
