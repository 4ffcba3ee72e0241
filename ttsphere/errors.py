"""The two ways a command fails, each with its own exit status."""


class InputError(ValueError):
    """Bad input, found before any work. The message is one line: the cause, then the remedy."""


class RunFailed(RuntimeError):
    """The state stopped being physical, or the machine failed the work. The message says which."""
