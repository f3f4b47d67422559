"""Hand an instance over to its Space's new name."""

from spacekit import limits
from spacekit.credentials import redact
from spacekit.definitions.space_file import is_space_name
from spacekit.errors import RefusedError
from spacekit.runtime.instance import Instance
from spacekit.runtime.ownership import belongs_to
from spacekit.runtime.tracing.audit import action
from spacekit.runtime.tracing.events import SpaceRenamed
from spacekit.store import spaces


def rename_space(instance: Instance, old: str, new: str, actor: str | None) -> str:
    """Returns the id under which that is traced."""
    if not all(is_space_name(name) and redact(name) == name for name in (old, new)):
        raise RefusedError(
            f"A Space's name is 1 to {limits.NAME_CHARACTERS} printable characters, with no space "
            "around them and no credential.",
            "Write it as in spacekit.toml.",
        )
    if old == new:
        raise RefusedError("The new name is the old one.", "Pass the old name, then the new.")
    instance.read_name_again()
    if instance.space not in (None, old, new):
        raise RefusedError(
            f"This Space is '{instance.space}', which is neither the old name nor the new.",
            "Run the command in the Space that is being renamed.",
        )
    with action(instance.without_files(), actor) as act:
        if not spaces.rename(act.tx, instance.name, old, new):
            if owner := spaces.name_of(act.tx, instance.name):
                message = f"{belongs_to(instance.name, owner)}, and not to '{old}'."
                raise RefusedError(message, "Check the old name, --instance and --store.")
            raise RefusedError(
                f"The instance '{instance.name}' belongs to no Space yet.",
                "The first name that writes to it gets it. Check --instance and --store.",
            )
        act.recorder.add(SpaceRenamed(old, new))
    return act.id
