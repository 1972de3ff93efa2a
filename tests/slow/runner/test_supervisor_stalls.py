"""A sandboxed job cannot hold up the supervisor, on which every other job depends."""

import subprocess
import sys

import pytest
from support.sandboxes import (  # noqa: F401
    common_python,
    library_fixture,
    needs_landlock,
    one_account,
    yard_fixture,
)

pytestmark = needs_landlock

WAIT_WITH_OUTPUT_LOCKED = """
import errno, os, shutil, signal, socket
signal.alarm(5)
server = socket.create_server(("127.0.0.1", 0))
silent = socket.create_connection(server.getsockname()).detach()
try:
    {call}
except OSError as error:
    print(errno.errorcode[error.errno])
with open("original", "w") as file:
    file.write("copied")
print(open(shutil.copy("original", "copy")).read())
"""

START_JOBS_WHILE_A_THREAD_ANSWERS = """
import os, resource, subprocess, threading
from ql3.runner.sandbox import process_calls
from ql3.runner.sandbox.listener import Call
from ql3.runner.sandbox.mediator import Mediator
from ql3.runner.sandbox.file_calls import Writer
from ql3.runner.supervisor.descriptors import DescriptorLimit

class Listener:
    errors = []
    def receive(self):
        return Call(id=0, thread=0, name="kill", arguments=[])
    def answer(self, call, answer):
        answered.set()
    def refuse(self, call, error_number):
        self.errors.append(error_number)

answered = threading.Event()
process_calls.answer = lambda call: os.close(os.open(os.devnull, os.O_RDONLY))
mediator = Mediator(os.open(os.devnull, os.O_RDONLY), Writer(identity=None, paths=[]))
mediator._listener = Listener()

resource.setrlimit(resource.RLIMIT_NOFILE, (32, 256))
limit = DescriptorLimit()
limit.allow(100)
while os.dup(0) < 32:
    pass
threading.Thread(target=mediator.serve, daemon=True).start()
for _ in range(50):
    answered.clear()
    answered.wait()
    with limit.usual():
        subprocess.run(["true"])
print(Listener.errors)
"""


def test_answering_one_job_takes_no_descriptor_from_the_start_of_another():
    program = [sys.executable, "-c", START_JOBS_WHILE_A_THREAD_ANSWERS]
    assert subprocess.check_output(program, stdin=subprocess.DEVNULL, text=True) == "[]\n"


@one_account
@pytest.mark.parametrize("call", ["os.splice(silent, 1, 1)", "os.sendfile(1, silent, None, 1)"])
def test_a_job_cannot_wait_while_it_holds_the_lock_of_its_output(yard, call):
    argv = [common_python(), "-ISc", WAIT_WITH_OUTPUT_LOCKED.format(call=call)]
    _, output = yard.run(argv, yard.confinement())
    assert output.split() == ["EINVAL", "copied"]
