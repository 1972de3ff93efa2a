"""Who may do what: roles, credentials, and the decision between them."""

from typing import NamedTuple

from ql3.model.access.credentials import (
    Assurance,
    Credential,
)
from ql3.model.access.roles import LEAST_ROLE, ROLES, Binding, Project, Role
from ql3.model.errors import Forbidden


class Rights(NamedTuple):
    """Everything that a decision rests on. If any of it differs at commit, the write is refused."""

    credential: Credential
    project: Project | None
    binding: Binding | None

    @property
    def role(self) -> Role | None:
        credential = self.credential
        if (
            not self.binding
            or not self.binding.role
            or credential.project_id not in (None, self.binding.project_id)
        ):
            return None
        return min(self.binding.role, credential.role or "owner", key=ROLES.index)

    def allows(self, permission: str) -> bool:
        return self.role is not None and ROLES.index(self.role) >= ROLES.index(
            LEAST_ROLE[permission]
        )

    def require(self, permission: str, assurance: Assurance = Assurance.WEAK) -> None:
        if self.role is None:
            raise Forbidden(
                "you have no role in this Project, or it does not exist; see `ql3 project list`",
                reason="subject_unbound" if self.project else "project_not_found",
            )
        if not self.allows(permission):
            raise Forbidden(
                f"this needs the role {LEAST_ROLE[permission]} ({permission}), and yours is {self.role}"
            )
        self.require_assurance(assurance)

    def require_assurance(self, assurance: Assurance) -> None:
        if self.credential.assurance < assurance:
            also = ", or a token made with --manage" if assurance == Assurance.DELEGATED else ""
            needs = {
                "job": "a Task that was given --manage",
                "app": "an app with a scope that changes what runs",
            }.get(
                self.credential.kind,
                f"the local console, a sign-in by link or with a second factor{also}",
            )
            raise Forbidden(
                f"this needs {needs}",
                "STRONG_AUTHENTICATION_REQUIRED",
                reason="strong_authentication_required",
            )
