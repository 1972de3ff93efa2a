"""Whatever happens to its receipt, a job that is watched gives its true result."""

import shutil

import pytest
from support.jobs import alive, gate_fixture  # noqa: F401
from support.runners import rig_fixture  # noqa: F401
from support.site import until


def delete_folder(receipt):
    shutil.rmtree(receipt.parent)


def truncate(receipt):
    receipt.write_text("")


def keep_only_the_claim(receipt):
    claim, _, _ = receipt.read_text().partition("\nstarting")
    receipt.write_text(claim)


def garble(receipt):
    receipt.write_bytes(b"\nclaimed 7\nended []\n\xff")


def replace_with_folder(receipt):
    receipt.unlink()
    receipt.mkdir()


@pytest.mark.parametrize(
    "damage", [delete_folder, truncate, keep_only_the_claim, garble, replace_with_folder]
)
def test_a_job_outlives_damage_to_its_receipt_and_its_result_arrives(rig, gate, damage):
    attempt = rig.start(f"{gate.line}; exit 3")
    gate.reached()
    rig.restart()
    damage(rig.receipt(attempt))
    assert rig.runner.collect([attempt]) == []
    gate.open()
    assert rig.event(attempt).ending.exit_code == 3


@pytest.mark.parametrize("restarted", [False, True])
def test_a_job_whose_receipt_is_gone_can_be_cancelled(rig, gate, restarted):
    attempt = rig.start(gate.line)
    job, _ = gate.reached()
    if restarted:
        rig.restart()
    delete_folder(rig.receipt(attempt))
    rig.runner.stop(attempt)
    assert (rig.event(attempt).ending.state, alive(job)) == ("cancelled", False)


def test_a_supervisor_leaves_when_its_whole_deployment_is_deleted(rig, gate):
    rig.start(gate.line)
    _, supervisor = gate.reached()
    until(lambda: "started" in rig.receipt((1, 1)).read_text())
    rig.runner.close()
    shutil.rmtree(rig.deployment.root)
    gate.open()
    until(lambda: not alive(supervisor))
