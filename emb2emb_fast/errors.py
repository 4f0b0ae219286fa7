"""The errors raised for a mistake that the caller can mend. Each message is one sentence."""


class InputError(ValueError):
    """Bad input: a wrong shape, an unknown name, or a missing, empty or damaged file."""


class BackendError(RuntimeError):
    """A back end was forced that is missing or cannot serve the call."""
