"""The exceptions that hostwave raises. A plan that is late, or a failed run, is a result."""


class Error(Exception):
    """Anything that hostwave could not do.

    Attributes:
        code: The name of the library's status code, such as "UNAVAILABLE".
    """

    code = "UNKNOWN"


class InputError(Error, ValueError):
    """A file, object, selector or policy is invalid. The message says which, and why."""

    code = "INVALID_ARGUMENT"


class NotFoundError(Error, LookupError):
    """Something that was named does not exist."""

    code = "NOT_FOUND"


def from_status(code: str, message: bytes) -> Error:
    kind = {known.code: known for known in (InputError, NotFoundError)}.get(code, Error)
    error = kind(message.decode(errors="replace"))
    error.code = code
    return error
