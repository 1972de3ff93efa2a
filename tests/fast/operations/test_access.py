"""Who may do what, the second check at commit, and what the audit log and answers reveal."""

import os
from pathlib import Path

import msgspec
import pytest
from support.puts import cron, new_id, shell, task_put, trigger_put, written

from ql3.model.access.credentials import Assurance
from ql3.model.access.tokens import KEY_SIZE, KEY_TEXT_SIZE, Token
from ql3.model.errors import (
    AccessChanged,
    Conflict,
    Forbidden,
    Invalid,
    MutationConflict,
    Ql3Error,
    Unauthenticated,
    Unavailable,
    Unsupported,
)
from ql3.model.fields import UNLIMITED
from ql3.model.json_text import to_json
from ql3.model.tasks.options import TaskOptions
from ql3.model.units import HOUR
from ql3.operations.access import credentials, people
from ql3.operations.health import status
from ql3.operations.runs import runs
from ql3.operations.service import AuditIds, Service
from ql3.operations.tasks import catalog, exports, histories, tasks
from ql3.qinglong.v3 import definition_operations, definition_reads
from ql3.store import audit


def may(world, token, operation, **fields):
    """Return whether an operation is allowed, by running it."""
    try:
        world.call(operation, token, **fields)
    except Forbidden:
        return False
    return True


def secret_of(token):
    """Return the text of a token's secret."""
    return token[-KEY_TEXT_SIZE:]


def last_audit(world):
    """Return the newest audit entry."""
    return world.call(people.list_audit, limit=1).items[0]


def test_each_role_has_the_rights_of_the_one_below_and_some_more(world):
    task = world.call(definition_operations.put_task, **task_put()).task
    for role, allowed_count in (("viewer", 2), ("operator", 6), ("admin", 8), ("owner", 10)):
        token = world.sign_in(f"an-{role}", role)
        world.add(f"old-{role}")
        attempts = [
            (definition_reads.list_triggers, {}),
            (definition_reads.inspect_task, {"task_id": "job"}),
            (definition_operations.put_task, task_put(role)),
            (definition_operations.put_trigger, trigger_put(task, role)),
            (runs.start, {"task_id": f"old-{role}"}),
            (exports.export, {}),
            (tasks.archive, {"task_id": f"old-{role}"}),
            (people.set_role, {"user_id": f"guest-{role}", "role": "viewer"}),
            (people.set_role, {"user_id": f"heir-{role}", "role": "owner"}),
            (
                tasks.add,
                {"task_id": f"root-{role}", "options": TaskOptions(command="id", user="root")},
            ),
        ]
        allowed = [may(world, token, operation, **fields) for operation, fields in attempts]
        expected = [position < allowed_count for position in range(len(attempts))]
        assert allowed == expected, role


def test_a_change_and_a_refusal_are_both_audited(world):
    operator = world.sign_in("olga", "operator")
    viewer = world.sign_in("vic", "viewer")
    request = task_put()
    world.call(definition_operations.put_task, operator, **request)
    entry = last_audit(world)
    assert entry.event_id == request["mutation_id"]
    assert (entry.operation, entry.user_id) == ("task.create", "olga")

    with pytest.raises(Forbidden, match=r"role operator.*yours is viewer"):
        world.call(definition_operations.put_task, viewer, **task_put("other"))
    entry = last_audit(world)
    assert (entry.outcome, entry.reason, entry.user_id) == ("denied", "permission_missing", "vic")


def test_a_role_holds_in_its_own_project_only(world):
    world.call(people.add_project, name="other")
    ann = world.sign_in("ann", "owner")
    minted = world.call(credentials.add_token, name="ci", role="owner").token
    for token in (ann, minted):
        assert may(world, token, definition_reads.list_tasks, project_id="default")
        assert not may(world, token, definition_reads.list_tasks, project_id="other")
        assert not may(world, token, definition_reads.list_tasks, project_id="absent")
    projects = world.call(people.list_projects, minted).items
    assert [project.project_id for project in projects] == ["default"]


def test_an_archived_project_is_read_only(world):
    world.call(people.add_project, name="old")
    world.call(definition_operations.put_task, project_id="old", **task_put())
    with pytest.raises(Conflict, match="disable them first"):
        world.call(people.archive_project, project_id="old", archived=True)
    world.call(tasks.disable, project_id="old", task_id="job")
    world.call(people.archive_project, project_id="old", archived=True)
    assert may(world, None, definition_reads.list_tasks, project_id="old")
    assert not may(world, None, tasks.enable, project_id="old", task_id="job")
    world.call(people.archive_project, project_id="old", archived=False)
    assert may(world, None, tasks.enable, project_id="old", task_id="job")


def test_the_last_owner_stays(world):
    for operation, fields in (
        (people.set_role, {"role": "admin"}),
        (people.switch_user, {"enabled": False}),
    ):
        with pytest.raises(Conflict, match="without an owner"):
            world.call(operation, user_id="owner", **fields)
    owner = people.Member(user_id="owner", enabled=True, role="owner", may_invite=True)
    assert world.call(people.list_users).items == [owner]


def test_access_lost_between_authorization_and_commit_writes_nothing(world):
    task = world.call(definition_operations.put_task, **task_put()).task
    service = Service(world.connect(), world.deployment)
    losses = {
        "revoked": lambda user, token: world.call(
            credentials.revoke, name=Token.parse(token).credential_id
        ),
        "unbound": lambda user, token: world.call(people.set_role, user_id=user, role=None),
        "rebound": lambda user, token: world.call(people.set_role, user_id=user, role="admin"),
        "disabled": lambda user, token: world.call(people.switch_user, user_id=user, enabled=False),
        "project": lambda user, token: world.db.execute(
            "UPDATE projects SET version = version + 1"
        ),
        "pepper": lambda user, token: world.db.execute(
            "UPDATE keys SET state = 'destroyed' WHERE purpose = 'pepper'"
        ),
    }
    for user, lose in losses.items():
        token = world.sign_in(user, "operator")

        def prepare(call, request, user=user, token=token, lose=lose):
            lose(user, token)
            return definition_operations.put_trigger.prepare(call, request)

        with pytest.raises(AccessChanged):
            service.call(
                token,
                msgspec.structs.replace(definition_operations.put_trigger, prepare=prepare),
                definition_operations.PutTrigger(**trigger_put(task)),
            )
        (entry,) = audit.page(world.db, "default", refused_only=False, before=UNLIMITED, limit=1)
        assert (entry.user_id, entry.reason) == (user, "credential_or_policy_fence_rejected")
    assert world.db.rows("SELECT * FROM trigger_revisions") == []


def test_a_replay_is_refused_once_its_audit_row_would_differ(world):
    token = world.sign_in("ann", "operator")
    request = definition_operations.PutTask(**task_put())

    def put(request_id="first"):
        return world.service.call(
            token,
            definition_operations.put_task,
            request,
            AuditIds(
                request_id=request_id, event_id=request.mutation_id, failure_event_id=new_id()
            ),
        )

    assert [put().status, put().status] == ["created", "existing"]
    with pytest.raises(MutationConflict):
        put("second")
    world.tamper("audit", f"identity = 'x' || identity WHERE event_id = '{request.mutation_id}'")
    with pytest.raises(Conflict):
        put()
    world.tamper(
        "audit", f"identity = substr(identity, 2) WHERE event_id = '{request.mutation_id}'"
    )
    assert put().status == "existing"
    world.call(people.set_role, user_id="ann", role="admin")
    with pytest.raises(MutationConflict):
        put()


def test_a_change_whose_audit_row_cannot_be_written_is_undone(world, monkeypatch):
    def fail(db, events):
        raise Unavailable("the disk is full")

    before = written(world)
    monkeypatch.setattr(audit, "append", fail)
    with pytest.raises(Unavailable):
        world.call(definition_operations.put_task, **task_put())
    assert written(world) == before


def test_changing_what_runs_needs_a_strong_user_or_their_delegate(world):
    ann = world.sign_in("ann", "operator")
    weak = world.sign_in("bob", "owner", Assurance.WEAK)
    plain = world.call(credentials.add_token, ann, name="plain", role="operator").token
    delegate = world.call(credentials.add_token, ann, name="ci", role="operator", manage=True).token
    assert not may(world, weak, definition_operations.put_task, **task_put())
    assert not may(world, plain, definition_operations.put_task, **task_put())
    assert may(world, delegate, definition_operations.put_task, **task_put())
    assert (last_audit(world).user_id, last_audit(world).credential_name) == ("ann", "ci")

    assert not may(
        world, delegate, credentials.add_token, name="more", role="operator", manage=True
    )
    assert not may(world, ann, credentials.add_token, name="higher", role="admin")
    world.call(people.set_role, user_id="ann", role="viewer")
    assert not may(world, delegate, definition_operations.put_task, **task_put("later"))


def test_a_token_for_one_task_can_only_start_it(world):
    world.add("job")
    world.add("other")
    token = world.call(credentials.add_token, name="hook", role="operator", task_id="job").token
    assert may(world, token, runs.start, task_id="job")
    assert not may(world, token, runs.start, task_id="other")
    assert not may(world, token, definition_reads.inspect_task, task_id="job")


def test_a_token_is_shown_once_and_ends_when_it_expires_or_is_revoked(world):
    request = {"name": "brief", "role": "viewer", "lifetime_ms": HOUR, "mutation_id": new_id()}
    brief = world.call(credentials.add_token, **request).token
    revoked = world.call(credentials.add_token, name="revoked", role="viewer").token
    assert world.call(credentials.add_token, **request).token is None
    for table in ("audit", "credentials"):
        assert secret_of(brief) not in repr(world.db.rows(f"SELECT * FROM {table}"))

    world.now_ms += HOUR - 1
    assert may(world, brief, definition_reads.list_tasks)
    live_id = Token.parse(world.sign_in("ann", "viewer")).credential_id
    forged = Token(credential_id=live_id, secret=bytes(KEY_SIZE)).text()
    world.call(credentials.revoke, name="revoked")
    world.now_ms += 1
    for token in (brief, revoked, forged, world.deployment.console_token()):
        with pytest.raises(Unauthenticated):
            world.call(definition_reads.list_tasks, token)
        entry = last_audit(world)
        assert (entry.outcome, entry.user_id) == ("authentication_rejected", None)


def test_a_retired_pepper_verifies_its_credentials_until_it_is_destroyed(world):
    old_token = world.sign_in("ann", "owner")
    (old,) = world.call(credentials.list_peppers)
    world.call(credentials.rotate_pepper)
    new_token = world.sign_in("bob", "owner")
    assert may(world, old_token, definition_reads.list_tasks)
    with pytest.raises(Conflict, match="--force"):
        world.call(credentials.destroy_pepper, new_token, name=old.key_id)
    world.call(credentials.destroy_pepper, new_token, name=old.key_id, force=True)
    with pytest.raises(Unauthenticated):
        world.call(definition_reads.list_tasks, old_token)
    assert len(os.listdir(world.deployment.keyrings["pepper"])) == 1


def test_no_summary_error_or_audit_row_holds_a_sensitive_field(world):
    viewer = world.sign_in("vic", "viewer")
    truncated_token = viewer[:-2]
    spec = cron("17 4 * * FRI", "Asia/Tokyo", "fire_once")
    task = world.call(
        definition_operations.put_task, **task_put(spec=shell("/opt/private/job"))
    ).task
    request = trigger_put(task, spec=spec)
    seen = [
        task,
        world.call(definition_operations.put_trigger, **request),
        world.call(people.list_audit),
    ]
    seen += [
        world.call(operation)
        for operation in (definition_reads.list_tasks, definition_reads.list_triggers)
    ]
    seen.append(world.call(definition_reads.inspect_trigger, trigger_id="tick"))
    seen += [
        world.call(operation, viewer)
        for operation in (catalog.search_tasks, catalog.search_triggers, status.status)
    ]
    seen += [
        world.call(operation, viewer, task_id="job")
        for operation in (catalog.show_task, histories.task_history)
    ]
    seen.append(world.call(histories.trigger_history, viewer, trigger_id="tick"))

    def fail(operation, token=None, error=Ql3Error, **fields):
        with pytest.raises(error) as failure:
            world.call(operation, token, **fields)
        seen.append(str(failure.value))

    fail(catalog.show_trigger, viewer, Forbidden, trigger_id="tick")
    fail(definition_operations.put_trigger, viewer, Forbidden, **request)
    fail(definition_operations.put_trigger, truncated_token, Unauthenticated, **request)
    fail(definition_operations.put_trigger, None, Conflict, **request | {"enabled": False})
    fail(definition_operations.put_trigger, None, Conflict, **trigger_put(task, spec=spec))
    for bad in (cron("17 4 * * FRI", "Asia/Tokyo2"), cron("17 4 * 13 FRI", "Asia/Tokyo")):
        fail(definition_operations.put_trigger, None, Invalid, **trigger_put(task, "new", spec=bad))
    seen.append(world.db.rows("SELECT * FROM audit"))
    world.tamper("trigger_revisions", "content = content || ' '")
    fail(definition_reads.inspect_trigger, trigger_id="tick")
    console = world.deployment.console_token()
    Path(world.deployment.credential_file).chmod(0o644)
    fail(definition_reads.list_triggers)

    text = to_json(seen).decode()
    secrets = (
        "17 4",
        "FRI",
        "Tokyo",
        "fire_once",
        "/opt/private",
        world.deployment.root,
        secret_of(viewer)[:-2],
        secret_of(console),
    )
    assert [secret for secret in secrets if secret in text] == []


def test_a_replay_is_refused_if_the_stored_actor_has_drifted(world):
    request = task_put()
    world.call(definition_operations.put_task, **request)
    event_id = request["mutation_id"]
    world.tamper("audit", f"user_id = 'someone-else' WHERE event_id = '{event_id}'")
    with pytest.raises(MutationConflict):
        world.call(definition_operations.put_task, **request)


def test_adding_someone_who_is_there_already_leaves_their_role(world):
    world.call(people.set_role, user_id="ann", role="admin", only_new=True)
    with pytest.raises(Conflict, match="already"):
        world.call(people.set_role, user_id="ann", role="viewer", only_new=True)
    assert world.call(people.list_users).items[0].role == "admin"


def test_a_replay_ignores_the_fields_that_a_newer_release_stored(world):
    request = {"name": "ci", "role": "viewer", "mutation_id": new_id()}
    first = world.call(credentials.add_token, **request)
    stored = msgspec.to_builtins(first.for_replay())
    stored["novelty"] = 1
    stored["credential"]["novelty"] = 2

    def store_result():
        text = to_json(stored).decode()
        world.tamper("audit", "result = $text WHERE operation = 'token.add'", text=text)

    store_result()
    again = world.call(credentials.add_token, **request)
    assert (again.status, again.credential) == ("existing", first.credential)

    stored["credential"]["kind"] = "novel"
    store_result()
    with pytest.raises(Unsupported, match="upgrade"):
        world.call(credentials.add_token, **request)
