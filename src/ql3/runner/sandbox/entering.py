"""Starts a job from a thread that has entered the sandbox.

Ids, capabilities, Landlock and seccomp all belong to a thread, and pass to what it starts. So the
supervisor stays free, and no Python has to run between `fork` and `exec`, which keeps `vfork`.
"""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache
from typing import TypeVar

from ql3.runner.reports import cause_of
from ql3.runner.sandbox import privileges, seccomp, temporary
from ql3.runner.sandbox.confinement import CannotConfine, Confinement
from ql3.runner.sandbox.file_calls import Writer
from ql3.runner.sandbox.landlock import Ruleset
from ql3.runner.sandbox.mediation import mediators
from ql3.runner.sandbox.mediator import Mediator
from ql3.runner.sandbox.rules import Rules
from ql3.runner.supervisor.protocol import Identity
from ql3.runner.threads import call_in_thread

_Result = TypeVar("_Result")


@cache
def _rules() -> Rules:
    return Rules()


def warm_up(confinement: Confinement) -> None:
    """Do the work that a supervisor's first job would wait for, if it is confined like this."""
    with suppress(OSError):  # That job reports it.
        _rules().system_for(confinement)
        seccomp.program_for(confinement.abi)


class Sandbox:
    """The sandbox of one job."""

    def __init__(self, confinement: Confinement, identity: Identity | None) -> None:
        self._confinement = confinement
        self._identity = identity
        self._listener: int | None = None

    def run(self, start: Callable[[], _Result]) -> _Result:
        """Make the temporary folder, and call `start` inside the sandbox while this thread waits.

        `start` must import nothing, and make no call that the filter passes to the supervisor,
        since nobody answers yet. If it fails, or the sandbox does, the folder is removed.
        """
        with ExitStack() as cleanup, ExitStack() as on_failure:
            try:
                temporary.make(self._confinement.temporary, self._identity)
                on_failure.callback(temporary.remove, self._confinement.temporary)
                rulesets = _rules().of_job(self._confinement, self._identity, cleanup)
                program = seccomp.program_for(self._confinement.abi)
            except OSError as error:
                raise CannotConfine(cause_of(error)) from error

            cleanup.callback(self._hand_over_listener)

            def enter_and_start() -> _Result:
                self._enter(rulesets, program)
                return start()

            result = call_in_thread(enter_and_start)
            on_failure.pop_all()
            return result

    def _enter(self, rulesets: list[Ruleset], program: bytes) -> None:
        """Confine the calling thread."""
        try:
            privileges.drop(self._identity)
            for ruleset in rulesets:
                ruleset.enforce()
            self._listener = seccomp.install(program)
        except OSError as error:
            raise CannotConfine(cause_of(error)) from error

    def _hand_over_listener(self) -> None:
        if self._listener is not None:
            paths = [*self._confinement.write, self._confinement.temporary]
            writer = Writer(identity=self._identity, paths=paths)
            mediators().add(Mediator(self._listener, writer))
