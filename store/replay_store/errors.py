"""Errors meant for the person who has to fix them: each message gives the cause and the fix."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathlib import Path


class ReplayError(Exception):
    """Something could not be done. The base of every error raised on purpose."""


class InputError(ReplayError):
    """An argument or a file is wrong."""


class NotFound(InputError):
    """An argument names something that is not there."""


class StoreError(ReplayError):
    """The store could not be read or written."""

    store: "Path | None" = None
    """Its file, where that is known."""

    def __init__(self, *message: object, store: "Path | None" = None) -> None:
        super().__init__(*message)
        if store is not None:  # An instance's own attributes enter the digest of a step that is given it.
            self.store = store


class DamagedStore(StoreError):
    """What the store holds is not what was written."""


class DecodeError(ReplayError):
    """A stored value cannot be rebuilt in this process."""


class Malformed(Exception):
    """A fault in a value that came from elsewhere. Whoever catches it says where the value was."""
