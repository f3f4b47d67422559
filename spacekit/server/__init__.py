"""The JSON API. It only translates: every rule is the library's."""

from spacekit.core.errors import needs_extra

with needs_extra("server", "spacekit serve"):
    from spacekit.server.app import application

__all__ = ["application"]
