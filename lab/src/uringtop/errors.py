"""The errors that a user can fix."""


class InputError(ValueError):
    """A file or an argument cannot be used. The message names the cause and the fix."""


class UnavailableError(InputError):
    """A table was not measured, so its emptiness would mean nothing."""


class UsageError(InputError):
    """A mistake on the command line that shows only after parsing. It exits with status 2."""
