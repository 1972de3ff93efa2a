"""Who may do what, that it is checked again at commit, and what the audit log and the answers reveal."""

import os
from pathlib import Path

import msgspec
import pytest
from support.puts import cron, new_id, shell, task_put, trigger_put, written

from ql3.model.access.credentials import Assurance
from ql3.model.access.tokens import Token
from ql3.model.errors import (
    AccessChanged,
    Conflict,
    Forbidden,
    Invalid,
    MutationConflict,
    Ql3Error,
    Unauthenticated,
    Unavailable,
)
from ql3.model.tasks.options import TaskOptions
from ql3.model.units import HOUR
from ql3.operations.access import credentials, people
from ql3.operations.health import status
from ql3.operations.runs import runs
from ql3.operations.service import AuditIds, Service
from ql3.operations.tasks import catalog, manifests, tasks
from ql3.qinglong.v3 import definition_operations
from ql3.store import audit


def may(world, token, operation, **fields):
    try:
        world.call(operation, token, **fields)
    except Forbidden:
        return False
    return True


def last_audit(world):
    return world.call(people.list_audit, limit=1).items[0]


def test_each_role_has_the_rights_of_the_one_below_and_some_more(world):
    task = world.call(definition_operations.put_task, **task_put()).task
    for role, rights in (("viewer", 2), ("operator", 6), ("admin", 8), ("owner", 10)):
        token = world.sign_in(f"an-{role}", role)
        world.add(f"old-{role}")
        attempts = [
            (definition_operations.list_triggers, {}),
            (definition_operations.inspect_task, {"task_id": "job"}),
            (definition_operations.put_task, task_put(role)),
            (definition_operations.put_trigger, trigger_put(task, role)),
            (runs.start, {"task_id": f"old-{role}"}),
            (manifests.export, {}),
            (tasks.archive, {"task_id": f"old-{role}"}),
            (people.set_role, {"user_id": f"guest-{role}", "role": "viewer"}),
            (people.set_role, {"user_id": f"heir-{role}", "role": "owner"}),
            (
                tasks.add,
                {"task_id": f"root-{role}", "options": TaskOptions(command="id", user="root")},
            ),
        ]
        allowed = [may(world, token, operation, **fields) for operation, fields in attempts]
        assert allowed == [True] * rights + [False] * (10 - rights), role


def test_a_change_and_a_refusal_are_both_audited(world):
    operator, viewer, request = (
        world.sign_in("olga", "operator"),
        world.sign_in("vic", "viewer"),
        task_put(),
    )
    world.call(definition_operations.put_task, operator, **request)
    entry = last_audit(world)
    assert (entry.event_id, entry.operation, entry.user_id) == (
        request["mutation_id"],
        "task.create",
        "olga",
    )

    with pytest.raises(Forbidden, match=r"role operator.*yours is viewer"):
        world.call(definition_operations.put_task, viewer, **task_put("other"))
    entry = last_audit(world)
    assert (entry.outcome, entry.reason, entry.user_id) == ("denied", "permission_missing", "vic")


def test_a_role_holds_in_its_own_project_only(world):
    world.call(people.add_project, name="other")
    ann, minted = (
        world.sign_in("ann", "owner"),
        world.call(credentials.add_token, name="ci", role="owner").token,
    )
    for token in (ann, minted):
        assert [
            may(world, token, definition_operations.list_tasks, project_id=each)
            for each in ("default", "other", "absent")
        ] == [*(True, False, False)]
    assert [each.project_id for each in world.call(people.list_projects, minted).items] == [
        "default"
    ]


def test_an_archived_project_is_read_only(world):
    world.call(people.add_project, name="old")
    world.call(definition_operations.put_task, project_id="old", **task_put())
    with pytest.raises(Conflict, match="disable them first"):
        world.call(people.archive_project, project_id="old", archived=True)
    world.call(tasks.disable, project_id="old", task_id="job")
    world.call(people.archive_project, project_id="old", archived=True)
    assert may(world, None, definition_operations.list_tasks, project_id="old")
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
    assert world.call(people.list_users).items == [people.Member("owner", True, "owner")]


def test_access_lost_between_authorization_and_commit_writes_nothing(world):
    task, service = (
        world.call(definition_operations.put_task, **task_put()).task,
        Service(world.connect(), world.deployment),
    )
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
        (entry,) = audit.page(world.db, "default", False, 2**31, 1)
        assert (entry.user_id, entry.reason) == (user, "credential_or_policy_fence_rejected")
    assert world.db.query("SELECT * FROM trigger_revisions") == []


def test_a_replay_is_refused_once_its_audit_row_would_differ(world):
    token, request = world.sign_in("ann", "operator"), definition_operations.PutTask(**task_put())

    def put(request_id="first"):
        return world.service.call(
            token,
            definition_operations.put_task,
            request,
            AuditIds(request_id, request.mutation_id, new_id()),
        )

    assert [put().status, put().status] == ["created", "existing"]
    with pytest.raises(MutationConflict):
        put("second")
    world.tamper("audit", "identity = 'x' || identity WHERE event_id = ?", request.mutation_id)
    with pytest.raises(Conflict):
        put()
    world.tamper("audit", "identity = substr(identity, 2) WHERE event_id = ?", request.mutation_id)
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
    ann, weak = world.sign_in("ann", "operator"), world.sign_in("bob", "owner", Assurance.WEAK)
    plain = world.call(credentials.add_token, ann, name="plain", role="operator").token
    delegate = world.call(credentials.add_token, ann, name="ci", role="operator", manage=True).token
    assert [
        may(world, each, definition_operations.put_task, **task_put())
        for each in (weak, plain, delegate)
    ] == [
        False,
        False,
        True,
    ]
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
    assert [may(world, token, runs.start, task_id=each) for each in ("job", "other")] == [
        True,
        False,
    ]
    assert not may(world, token, definition_operations.inspect_task, task_id="job")


def test_a_token_is_shown_once_and_ends_when_it_expires_or_is_revoked(world):
    request = {"name": "brief", "role": "viewer", "lifetime_ms": HOUR, "mutation_id": new_id()}
    brief = world.call(credentials.add_token, **request).token
    revoked = world.call(credentials.add_token, name="revoked", role="viewer").token
    assert world.call(credentials.add_token, **request).token is None
    assert brief[-43:] not in repr(
        [world.db.query(f"SELECT * FROM {table}") for table in ("audit", "credentials")]
    )

    world.now_ms += HOUR - 1
    assert may(world, brief, definition_operations.list_tasks)
    forged = Token(Token.parse(world.sign_in("ann", "viewer")).credential_id, bytes(32)).text()
    world.call(credentials.revoke, name="revoked")
    world.now_ms += 1
    for token in (brief, revoked, forged, world.deployment.console_token()):
        with pytest.raises(Unauthenticated):
            world.call(definition_operations.list_tasks, token)
        assert (last_audit(world).outcome, last_audit(world).user_id) == (
            "authentication_rejected",
            None,
        )


def test_a_retired_pepper_verifies_its_credentials_until_it_is_destroyed(world):
    old_token, (old,) = world.sign_in("ann", "owner"), world.call(credentials.list_peppers)
    world.call(credentials.rotate_pepper)
    new_token = world.sign_in("bob", "owner")
    assert may(world, old_token, definition_operations.list_tasks)
    with pytest.raises(Conflict, match="--force"):
        world.call(credentials.destroy_pepper, new_token, name=old.key_id)
    world.call(credentials.destroy_pepper, new_token, name=old.key_id, force=True)
    with pytest.raises(Unauthenticated):
        world.call(definition_operations.list_tasks, old_token)
    assert len(os.listdir(world.deployment.keyrings["pepper"])) == 1


def test_no_summary_error_or_audit_row_holds_a_sensitive_field(world):
    viewer, spec = world.sign_in("vic", "viewer"), cron("17 4 * * FRI", "Asia/Tokyo", "fire_once")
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
        world.call(each)
        for each in (definition_operations.list_tasks, definition_operations.list_triggers)
    ]
    seen.append(world.call(definition_operations.inspect_trigger, trigger_id="tick"))
    seen += [
        world.call(each, viewer)
        for each in (catalog.search_tasks, catalog.search_triggers, status.status)
    ]
    seen += [
        world.call(each, viewer, task_id="job")
        for each in (catalog.show_task, catalog.task_history)
    ]
    seen.append(world.call(catalog.trigger_history, viewer, trigger_id="tick"))

    def fail(operation, token=None, error=Ql3Error, **fields):
        with pytest.raises(error) as failure:
            world.call(operation, token, **fields)
        seen.append(str(failure.value))

    fail(catalog.show_trigger, viewer, Forbidden, trigger_id="tick")
    fail(definition_operations.put_trigger, viewer, Forbidden, **request)
    fail(definition_operations.put_trigger, viewer[:-2], Unauthenticated, **request)
    fail(definition_operations.put_trigger, None, Conflict, **request | {"enabled": False})
    fail(definition_operations.put_trigger, None, Conflict, **trigger_put(task, spec=spec))
    for bad in (cron("17 4 * * FRI", "Asia/Tokyo2"), cron("17 4 * 13 FRI", "Asia/Tokyo")):
        fail(definition_operations.put_trigger, None, Invalid, **trigger_put(task, "new", spec=bad))
    seen.append(world.db.query("SELECT * FROM audit"))
    world.tamper("trigger_revisions", "content = content || ' '")
    fail(definition_operations.inspect_trigger, trigger_id="tick")
    console = world.deployment.console_token()
    Path(world.deployment.credential_file).chmod(0o644)
    fail(definition_operations.list_triggers)

    text = msgspec.json.encode(seen).decode()
    secrets = (
        "17 4",
        "FRI",
        "Tokyo",
        "fire_once",
        "/opt/private",
        world.deployment.root,
        viewer[-43:-2],
        console[-43:],
    )
    assert [each for each in secrets if each in text] == []


def test_a_replay_is_refused_if_the_stored_actor_has_drifted(world):
    request = task_put()
    world.call(definition_operations.put_task, **request)
    world.tamper("audit", "user_id = 'someone-else' WHERE event_id = ?", request["mutation_id"])
    with pytest.raises(MutationConflict):
        world.call(definition_operations.put_task, **request)


def test_adding_someone_who_is_there_already_leaves_their_role(world):
    world.call(people.set_role, user_id="ann", role="admin", only_new=True)
    with pytest.raises(Conflict, match="already"):
        world.call(people.set_role, user_id="ann", role="viewer", only_new=True)
    assert world.call(people.list_users).items[0].role == "admin"
