"""Every failure that ql3 expects: a stable code, and a message that says how to mend the cause."""

from ql3.model.messages import Message


class Ql3Error(Exception):
    """A refusal or a failure that is shown to a person, never as a traceback.

    Raise it with a literal template and named parameters, so that it can be translated:

        raise NotFound("there is no Task {task}", task=task_id)
    """

    code = "FAILED"

    def __init__(self, template: str, /, code: str | None = None, **parameters: object) -> None:
        """`template` may also be a finished Message, such as another error's."""
        self.message = (
            template if isinstance(template, Message) else Message(template, **parameters)
        )
        self.code = code or self.code
        super().__init__(str(self.message))


class Invalid(Ql3Error):
    """The input is wrong, and sending it again will not help."""

    code = "INVALID"


class TooLarge(Invalid):
    """The input is past a stated limit."""

    code = "TOO_LARGE"


class NotFound(Ql3Error):
    """The thing that the request names does not exist."""

    code = "NOT_FOUND"


class Conflict(Ql3Error):
    """The request does not fit the present state."""

    code = "CONFLICT"


class MutationConflict(Conflict):
    """The mutation id already belongs to another request."""

    code = "MUTATION_CONFLICT"


class RepinUndecided(Conflict):
    """A Task change would stop Triggers, and the request did not say what to do about them."""

    code = "REPIN_UNDECIDED"


class Unauthenticated(Ql3Error):
    """The caller is not known."""

    code = "UNAUTHENTICATED"


class LockedOut(Unauthenticated):
    """The caller has failed to sign in too often."""

    code = "LOCKED_OUT"


class Forbidden(Ql3Error):
    """The caller is known, and may not do this."""

    code = "FORBIDDEN"

    def __init__(
        self,
        template: str,
        /,
        code: str | None = None,
        *,
        reason: str = "permission_missing",
        **parameters: object,
    ) -> None:
        """`reason` goes into the audit row of the refusal."""
        super().__init__(template, code=code, **parameters)
        self.reason = reason


class AccessChanged(Forbidden):
    """The caller's rights changed between authorization and commit."""

    code = "ACCESS_CHANGED"


class Unsafe(Ql3Error):
    """A private file has the wrong kind, owner or mode, or is missing."""

    code = "UNSAFE_FILE"


class Damaged(Ql3Error):
    """Stored data does not match its digest."""

    code = "DAMAGED"


class Unsupported(Ql3Error):
    """A stored definition is intact, and this version of ql3 does not understand it."""

    code = "UNSUPPORTED"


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
    Unsupported: 409,
    RepinUndecided: 409,
    Conflict: 409,
    Unavailable: 503,
}
"""The status that the API answers with. A class stands before its base."""


class error_context:
    """Prefix each `Invalid` in a `with` block with the field, Task or file that it concerns.

    It is a class because a generator would cost three times as much, once for every Task of a Plan.
    """

    def __init__(self, subject: str) -> None:
        self._subject = subject

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, Invalid):
            raise Invalid(
                "{subject}: {problem}",
                code=error.code,
                subject=self._subject,
                problem=error.message,
            ) from None
