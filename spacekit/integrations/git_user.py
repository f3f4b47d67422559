"""Whose memory a coding agent has, where a team shares one store and commits one setting."""

from collections.abc import Mapping

from spacekit import NotFoundError, Space
from spacekit.definitions.clients import USER_KEY


def with_git_user(space: Space, agent: str, context: Mapping[str, object]) -> Mapping[str, object]:
    """For a memory with `scope: user`, git's `user.email` stands in for a missing value."""
    if USER_KEY in context or not space.startup.is_scoped_by(agent, USER_KEY):
        return context
    import subprocess  # Only here, and not GitPython, since the user waits for each hook.

    command = ["git", "config", "--get", "user.email"]
    said = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if email := said.stdout.decode(errors="replace").strip():
        return {**context, USER_KEY: email}
    raise NotFoundError(
        f"The memory is kept apart by {USER_KEY}, and git has no user.email.",
        "Set it with `git config --global user.email ADDRESS`.",
    )
