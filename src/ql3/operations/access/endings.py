"""Ending what a user held: when they are removed or disabled, or replace how they sign in."""

from ql3.model.access.credentials import Credential, CredentialKind
from ql3.model.access.roles import DEFAULT_PROJECT, rank
from ql3.model.fields import UNLIMITED
from ql3.model.messages import Message
from ql3.operations.operation import Call, WriteResult
from ql3.store import access, credential_records, logins
from ql3.store.database import Database

_SIGN_IN_KINDS: list[CredentialKind] = ["session", "link"]
_LASTING_KINDS: list[CredentialKind] = ["token", "app", "console"]
_MAX_NAMES_SHOWN = 5


class AccessResult(WriteResult, kw_only=True):
    """What a change of someone's access ended, and what it left."""

    ended: list[Credential] = []
    remaining: list[Credential] = []
    """The user's tokens, apps and console credentials that still work."""
    login_erased: bool = False
    """Whether a password or a second factor was erased."""
    in_other_projects: bool = False
    """Whether the user who joined or left has a role elsewhere, and so keeps their sign-in."""
    is_disabled: bool = False
    """Whether the user who joined was disabled earlier, and still is."""
    needs_owners_link: bool = False
    """Whether the user who joined has no way in, and the caller may not make them a link."""
    orphaned_task_ids: list[str] = []
    """The Tasks that acted for a user who was removed."""

    def sentences(self) -> list[Message]:
        """Return the result in words."""
        kinds = [credential.kind for credential in self.ended]
        revoked = [item.name for item in self.ended if item.kind in _LASTING_KINDS]
        sentences = []
        if self.login_erased:
            sentences.append(Message("The password and second factor are erased."))
        if "session" in kinds:
            sentences.append(Message("Sign-ins ended: {count}.", count=kinds.count("session")))
        if "link" in kinds:
            sentences.append(Message("Unused links ended: {count}.", count=kinds.count("link")))
        if revoked:
            sentences.append(Message("Revoked: {names}.", names=_listed(revoked)))
        if self.remaining:
            names = _listed([credential.name for credential in self.remaining])
            sentences.append(
                Message("These tokens, apps and credentials still work: {names}.", names=names)
            )
        if self.in_other_projects:
            sentences.append(
                Message(
                    "This name has a role in another Project. It is one account, which keeps its "
                    "password and sign-ins."
                )
            )
        if self.is_disabled:
            sentences.append(
                Message("This name is disabled, and cannot sign in; see `ql3 user enable`.")
            )
        if self.needs_owners_link:
            sentences.append(
                Message(
                    "This name was in use before, so only an owner can make its link. "
                    "Ask one, or add the person under another name."
                )
            )
        if self.orphaned_task_ids:
            sentences.append(
                Message(
                    "These Tasks still run, but cannot pull or use QLAPI until someone edits "
                    "them: {names}.",
                    names=_listed(self.orphaned_task_ids),
                )
            )
        return sentences


def of_removal(call: Call, user_id: str) -> AccessResult:
    """End what a user holds in the Project, and with their last role everything.

    Call it before the role goes: writers lock their credential first, and then their binding.
    """
    in_other_projects = has_role_elsewhere(call, user_id)
    held = _held(call, user_id, [*_SIGN_IN_KINDS, *_LASTING_KINDS])
    if in_other_projects:
        held = [credential for credential in held if credential.project_id == call.project_id]
    return AccessResult(
        ended=_revoke(call, held),
        login_erased=not in_other_projects and logins.erase(call.db, user_id),
        in_other_projects=in_other_projects,
        orphaned_task_ids=access.tasks_acting_for(call.db, call.project_id, user_id),
    )


def of_new_login(call: Call) -> AccessResult:
    """End the caller's other sign-ins, and every unused link that is for them or by them."""
    links = logins.unused_links(call.db, call.now_ms)
    invitations = [link.credential for link in links if link.issued_by == call.user_id]
    sign_ins = _held(call, call.user_id, _SIGN_IN_KINDS)
    others = [credential for credential in sign_ins if credential != call.rights.credential]
    return AccessResult(
        ended=_revoke(call, [*others, *invitations]),
        remaining=lasting_credentials(call, call.user_id),
    )


def end_sign_ins(call: Call, user_id: str) -> list[Credential]:
    """Revoke a user's sessions and links, and return them."""
    return _revoke(call, _held(call, user_id, _SIGN_IN_KINDS))


def end_unbacked_invitations(call: Call) -> list[Credential]:
    """Revoke the links that their makers could not make again, and return them.

    Its maker may have kept a link, and either they have lost a role or its user has gained one.
    """
    unbacked = []
    for link in logins.unused_links(call.db, call.now_ms):
        user_id = link.credential.user_id
        if link.issued_by is None or link.issued_by == user_id:
            continue
        if not may_invite(call.db, inviter_id=link.issued_by, user_id=user_id):
            unbacked.append(link.credential)
    return _revoke(call, unbacked)


def may_invite(db: Database, *, inviter_id: str, user_id: str) -> bool:
    """Return whether someone may make a link for a user. Whoever holds it is that user.

    So the inviter must gain no right by it. An owner may let anyone back in. An admin only hands
    over an account that they created, and that nobody has used.
    """
    inviter = access.user(db, inviter_id)
    user = access.user(db, user_id)
    if inviter is None or user is None or not inviter.enabled:
        return False
    inviters_roles = {
        project.project_id: role for project, role in access.projects_of(db, inviter_id)
    }
    if inviters_roles.get(DEFAULT_PROJECT) == "owner":
        return True
    least_rank = rank("admin" if user.invited_by == inviter_id else "owner")
    return all(
        rank(inviters_roles.get(project.project_id, "viewer")) >= max(least_rank, rank(role))
        for project, role in access.projects_of(db, user_id)
    )


def has_role_elsewhere(call: Call, user_id: str) -> bool:
    """Return whether a user has a role in a Project other than the call's."""
    projects = access.projects_of(call.db, user_id)
    return any(project.project_id != call.project_id for project, _ in projects)


def lasting_credentials(call: Call, user_id: str) -> list[Credential]:
    """Return a user's tokens, apps and console credentials."""
    return _held(call, user_id, _LASTING_KINDS)


def _held(call: Call, user_id: str, kinds: list[CredentialKind]) -> list[Credential]:
    """Return a user's credentials of these kinds that are neither revoked nor expired."""
    return credential_records.credentials(call.db, kinds, call.now_ms, user_id, limit=UNLIMITED)


def _revoke(call: Call, credentials: list[Credential]) -> list[Credential]:
    """Revoke credentials, and return each one once."""
    revoked = []
    for credential in credentials:
        if credential_records.revoke(call.db, credential.credential_id, call.now_ms):
            revoked.append(credential)
    return revoked


def _listed(names: list[str]) -> str:
    """Return the first few names, and the number of the others."""
    shown = ", ".join(sorted(names)[:_MAX_NAMES_SHOWN])
    hidden = len(names) - _MAX_NAMES_SHOWN
    return f"{shown} (+{hidden})" if hidden > 0 else shown
