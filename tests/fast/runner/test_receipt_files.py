"""What lies among the receipts is believed only as far as it makes sense."""

import os
from pathlib import Path

import pytest
from support.runners import rig_fixture  # noqa: F401


def test_foreign_files_are_neither_attempts_nor_deleted(rig):
    folder = Path(rig.deployment.receipts)
    for name in (".DS_Store", "1.1", "2024.01", "7.7"):
        (folder / name).write_text("mine")
    (folder / "2.1").mkdir()
    (folder / "8.1").symlink_to("nowhere")
    os.mkfifo(folder / "9.1")
    assert rig.runner.attempts() == set()

    reserved = {rig.reserve(), rig.reserve()}
    assert rig.runner.attempts() == reserved
    for attempt in reserved:
        rig.runner.forget(attempt)
    assert len(list(folder.iterdir())) == 7


def test_a_deleted_folder_is_made_again(rig):
    os.rmdir(rig.deployment.receipts)
    assert rig.runner.attempts() == set()
    attempt = rig.reserve()
    assert rig.runner.attempts() == {attempt}


@pytest.mark.parametrize(
    "line",
    [
        "start",
        "started 5",
        'ended {"state": "succ',
        'ended {"state": "splendid"}',
        'ended {"state": "succeeded", "exit_code": "0"}',
        'ended {"state": "failed", "error": [1]}',
        "ended {}",
        "\0\0\0",
    ],
)
def test_a_garbled_receipt_gives_no_result_and_no_second_start(rig, line):
    attempt = rig.reserve()
    with rig.receipt(attempt).open("a") as receipt:
        receipt.write(f"\n{line}")
    assert rig.event(attempt).problem.code == "receipt_damaged"
