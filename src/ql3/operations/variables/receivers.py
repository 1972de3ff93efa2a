"""Which Tasks receive a Variable, and who may therefore change it."""

from ql3.model.access.credentials import Assurance
from ql3.model.errors import Forbidden
from ql3.model.tasks.commands import Power
from ql3.model.tasks.variable_uses import Use
from ql3.model.variables import is_wildcard, loads_code, redirects, selects
from ql3.operations.operation import Call
from ql3.operations.tasks import privileges
from ql3.store import variable_uses, variables


class Receivers:
    """Finds Variables' receivers, up to a limit for each name or pattern that they use.

    The limit is at least two, so that a job's own Task never hides another.
    """

    def __init__(self, call: Call, limit: int) -> None:
        self._call = call
        self._limit = limit
        self._by_pattern = {
            pattern: self._strongest(pattern)
            for pattern in variable_uses.patterns(call.db, call.project_id)
        }

    def of(self, name: str, *, shared: bool) -> list[Use]:
        """Return the uses that give a Variable to a Task, the most powerful first."""
        uses = self._strongest(name)
        for pattern, pattern_uses in self._by_pattern.items():
            if selects(pattern, name, shared=shared):
                uses += pattern_uses
        return sorted(uses, key=lambda use: (use.power, use.selective), reverse=True)

    def _strongest(self, selector: str) -> list[Use]:
        return variable_uses.strongest(self._call.db, self._call.project_id, selector, self._limit)

    def check_change(self, name: str, *, shared: bool) -> None:
        """Refuse a caller who would gain power by changing a Variable.

        `shared` says whether it is shared before the change or after it.
        """
        call = self._call
        uses = self.of(name, shared=shared)
        aliased = variable_uses.aliases(call.db, call.project_id, name)
        if call.rights.credential.kind == "job":
            _check_steering(call, name, uses + aliased)
            _check_not_planted(call, name, uses)

        for use in uses + aliased:
            if loads_code(use.alias or name):
                _require_assurance_for(call, name, use)
        if loads_code(name):
            call.rights.require("secret.manage", Assurance.DELEGATED)

        for use in uses:
            # Through `*` a job gets whatever is shared, so it can trust none of that anyway.
            is_trusted = loads_code(name) or not is_wildcard(use.selector)
            if is_trusted and not _is_own_use(call, use):
                _check_power(call, name, use)
        privileges.check_installer_variable(call, name, shared=shared)


def _require_assurance_for(call: Call, name: str, use: Use) -> None:
    """Require what a change to a Task takes, since this Variable chooses code that it runs."""
    try:
        call.rights.require_assurance(Assurance.DELEGATED)
    except Forbidden as error:
        raise Forbidden(
            "the Task {task} gets {name} as {alias}, which loads code; {remedy}",
            code=error.code,
            reason=error.reason,
            task=use.task_id,
            name=name,
            alias=use.alias or name,
            remedy=error.message,
        ) from None


def _is_own_use(call: Call, use: Use) -> bool:
    """Tell whether the caller is a job of this use's Task. Renewing its cookie gains it nothing."""
    credential = call.rights.credential
    return credential.kind == "job" and credential.name == use.task_id


def _check_power(call: Call, name: str, use: Use) -> None:
    """Refuse a caller who could not have written the Task of this use."""
    if use.power > privileges.power(call):
        raise Forbidden(
            "the Task {task} gets {name} and has more power than the sandbox gives, "
            "so only an owner may change {name}, and no job or app",
            task=use.task_id,
            name=name,
        )


def _check_not_planted(call: Call, name: str, uses: list[Use]) -> None:
    """Keep a job from making, through `*`, a Variable that another Task asks for selectively.

    It could add `RESTIC_PASSWORD_COMMAND` for a Task that takes `RESTIC_*`, or take a name whose
    secret is yet to be set. A script may still delete a shared Variable and make it again.
    """
    if call.rights.credential.reaches(name, shared=False):
        return
    selective = [use for use in uses if not is_wildcard(use.selector)]
    if selective and not variables.was_shared(call.db, call.project_id, name):
        raise Forbidden(
            "the Task {task} asks for {name}, which nobody has shared, so this job may not make it",
            reason="token_limited",
            task=selective[0].task_id,
            name=name,
        )


def _check_steering(call: Call, name: str, uses: list[Use]) -> None:
    """Let a job steer other jobs through a Variable only if it could rewrite their Tasks."""
    credential = call.rights.credential
    steering = [use for use in uses if _steers(use.alias or name)]
    for use in steering:
        is_stronger = use.power > Power.SANDBOX or use.selective
        could_rewrite = credential.is_managing_job and not is_stronger
        if use.task_id != credential.name and not could_rewrite:
            raise Forbidden(
                "this job may not change {name}, "
                "which decides what the Task {task} loads or connects to",
                name=name,
                task=use.task_id,
            )
    if _steers(name) and not credential.is_managing_job:
        raise Forbidden(
            "{name} decides what jobs load or connect to, "
            "so changing it needs a Task that was given --manage",
            code="STRONG_AUTHENTICATION_REQUIRED",
            reason="strong_authentication_required",
            name=name,
        )


def _steers(name: str) -> bool:
    return loads_code(name) or redirects(name)
