"""Every failure that ql3 expects. Codes are stable; messages say how to mend the cause."""


class Ql3Error(Exception):
    code = "FAILED"

    def __init__(self, message: str, code: str | None = None) -> None:
        super().__init__(message)
        self.code = code or self.code


class Invalid(Ql3Error):
    code = "INVALID"


class NotFound(Ql3Error):
    code = "NOT_FOUND"


class Conflict(Ql3Error):
    code = "CONFLICT"


class MutationConflict(Conflict):
    """The mutation id already belongs to another request."""

    code = "MUTATION_CONFLICT"


class RepinUndecided(Conflict):
    """A Task change would stop Triggers, and the request did not say what to do about them."""

    code = "REPIN_UNDECIDED"


class Unauthenticated(Ql3Error):
    code = "UNAUTHENTICATED"


class Forbidden(Ql3Error):
    code = "FORBIDDEN"

    def __init__(
        self, message: str, code: str | None = None, *, reason: str = "permission_missing"
    ) -> None:
        super().__init__(message, code)
        self.reason = reason


class AccessChanged(Forbidden):
    """The caller's rights changed between authorization and commit."""

    code = "ACCESS_CHANGED"


class TooLarge(Invalid):
    code = "TOO_LARGE"


class LockedOut(Unauthenticated):
    code = "LOCKED_OUT"


class Unsafe(Ql3Error):
    """A private file has the wrong kind, owner or mode, or is missing."""

    code = "UNSAFE_FILE"


class Damaged(Ql3Error):
    """Stored data does not match its digest."""

    code = "DAMAGED"


class Unavailable(Ql3Error):
    """The store failed. Whether a write committed is unknown, so send the same request again."""

    code = "UNAVAILABLE"


class Busy(Unavailable):
    """Another writer holds the lock. Nothing was written."""

    code = "BUSY"


HTTP_STATUS: dict[type[Ql3Error], int] = {
    TooLarge: 413,
    Invalid: 400,
    LockedOut: 429,
    Unauthenticated: 401,
    Forbidden: 403,
    NotFound: 404,
    Damaged: 409,
    RepinUndecided: 409,
    Conflict: 409,
    Unavailable: 503,
}
"""A class stands before its base."""


class error_context:
    """Prefix a refusal with the field, Task or file that it concerns. A generator would cost three times as much."""

    def __init__(self, subject: str) -> None:
        self._subject = subject

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, Invalid):
            raise Invalid(f"{self._subject}: {error}", error.code) from None
