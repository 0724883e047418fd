"""Errors meant for the person who has to fix them: each message gives the cause and the fix."""


class ReplayError(Exception):
    """Something could not be done. The base of every error raised on purpose."""


class InputError(ReplayError):
    """An argument or a file is wrong."""


class StoreError(ReplayError):
    """The store could not be read or written."""


class DecodeError(ReplayError):
    """A stored value cannot be rebuilt in this process."""


class Malformed(Exception):
    """A fault in a value that came from elsewhere. Whoever catches it says where the value was."""
