"""The decision whether a credential may do something in a Project."""

from typing import NamedTuple

from ql3.model.access.credentials import Assurance, Credential
from ql3.model.access.roles import LEAST_ROLE, Binding, Project, Role, rank
from ql3.model.errors import Forbidden
from ql3.model.messages import Message


class Rights(NamedTuple):
    """Everything that a decision rests on. If any of it differs at commit, the write is refused."""

    credential: Credential
    project: Project | None
    binding: Binding | None

    @property
    def role(self) -> Role | None:
        """Return the user's role in the Project, lowered to the credential's limit."""
        if self.binding is None or self.binding.role is None:
            return None
        if self.credential.project_id not in (None, self.binding.project_id):
            return None
        return min(self.binding.role, self.credential.role or "owner", key=rank)

    def allows(self, permission: str) -> bool:
        """Return whether the role includes a permission."""
        role = self.role
        return role is not None and rank(role) >= rank(LEAST_ROLE[permission])

    def require(self, permission: str, assurance: Assurance = Assurance.WEAK) -> None:
        """Refuse a caller who lacks the permission or the assurance."""
        if self.role is None:
            raise Forbidden(
                "you have no role in this Project, or it does not exist; see `ql3 project list`",
                reason="subject_unbound" if self.project else "project_not_found",
            )
        if not self.allows(permission):
            raise Forbidden(
                "this needs the role {needed} ({permission}), and yours is {role}",
                needed=LEAST_ROLE[permission],
                permission=permission,
                role=self.role,
            )
        self.require_assurance(assurance)

    def require_assurance(self, assurance: Assurance) -> None:
        """Refuse a caller who is not known well enough."""
        if self.credential.assurance < assurance:
            message = self._how_to_reach(assurance)
            raise Forbidden(
                message,
                code="STRONG_AUTHENTICATION_REQUIRED",
                reason="strong_authentication_required",
            )

    def _how_to_reach(self, assurance: Assurance) -> Message:
        """Say what this kind of caller needs for the assurance."""
        if self.credential.kind == "job":
            return Message("this needs a Task that was given --manage")
        if self.credential.kind == "app":
            return Message("this needs an app with a scope that changes what runs")
        if assurance == Assurance.DELEGATED:
            return Message(
                "this needs the local console, a sign-in by link or with a second factor, "
                "or a token made with --manage"
            )
        return Message("this needs the local console, a sign-in by link or with a second factor")
