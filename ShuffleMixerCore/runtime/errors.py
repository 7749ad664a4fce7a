"""The ways in which work ends early without a fault in the program."""


class InputError(Exception):
    """A mistake in the input or the call. The message names the file, the cause and the remedy."""


class UnsuitableError(InputError):
    """A refusal that `force` overrules."""


class CancelledError(Exception):
    """The user asked for the work to stop."""


class RunError(Exception):
    """The work failed although its input was valid. The message says what was kept."""
