"""Exceptions whose messages are shown to the user without a traceback."""


class InputError(Exception):
    """Invalid input or settings. The message names the file, the cause and the fix."""


class InsufficientDataError(InputError):
    """Valid input with insufficient data to fit a model for one species."""


class RunStoppedError(Exception):
    """A run was aborted for a reason other than invalid input. Nothing was published."""
