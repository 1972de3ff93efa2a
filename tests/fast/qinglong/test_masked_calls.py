"""What a job can have its supervisor mask through QLAPI."""

import os

import pytest

from ql3.deployment import memory_files
from ql3.model.errors import Conflict
from ql3.operations.service import AuthenticatedCaller, Service
from ql3.qinglong import masked_calls
from ql3.runner import secrets_file


@pytest.mark.parametrize("limit", ["_MAX_TEXTS", "_MAX_SIZE"])
def test_one_call_cannot_take_the_supervisor_past_its_limits(world, monkeypatch, limit):
    descriptor = memory_files.create("secrets")
    monkeypatch.setenv(secrets_file.VARIABLE, str(descriptor))
    monkeypatch.setattr(masked_calls, limit, 100)
    job = AuthenticatedCaller(credential_id="run:1.1", secret=b"key")
    calls = masked_calls.MaskedCalls("default", job)
    value = "&".join(f"account{number}" for number in range(200))

    with pytest.raises(Conflict, match="too many values"):
        calls.answer(Service(world.db, world.deployment), "updateEnv", {"env": {"value": value}})
    assert os.fstat(descriptor).st_size == 0
    os.close(descriptor)
