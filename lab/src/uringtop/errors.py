"""The errors that a user can fix."""


class InputError(ValueError):
    """A file or an argument cannot be used. The message names the cause and the fix."""


class UnavailableError(InputError):
    """A table was not measured, so its emptiness would mean nothing."""
