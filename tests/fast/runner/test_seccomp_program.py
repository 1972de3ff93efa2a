"""The assembled filter answers as its rules say, also on architectures that we cannot run."""

import errno
import itertools
import struct

import pytest

from ql3.runner.sandbox import bpf, syscalls
from ql3.runner.sandbox.syscall_rules import NO_SUCH_CALL, rules_for

# From linux/audit.h.
AUDIT_IDS = {
    "x86_64": 0xC000_003E,
    "i386": 0x4000_0003,
    "arm": 0x4000_0028,
    "aarch64": 0xC000_00B7,
    "riscv64": 0xC000_00F3,
    "mipsel": 0x4000_0008,
}
S390X = 0x8000_0016
X32_BIT = 0x4000_0000
ARM_SET_TLS = 0x0F_0005


def program_for(name, abi):
    architecture = syscalls.architecture(AUDIT_IDS[name])
    code = bpf.assemble(rules_for(abi), architecture, unknown_call=NO_SUCH_CALL)
    return list(bpf.INSTRUCTION.iter_unpack(code))


def run(program, audit_id, number, arguments=(0,) * 6):
    """Return a program's action, as the kernel would find it."""
    data = struct.pack("=IIQ6Q", number, audit_id, 0, *arguments)
    position = 0
    while True:
        operation, if_true, if_false, operand = program[position]
        position += 1
        match operation:
            case bpf.LOAD:
                (value,) = struct.unpack_from("=I", data, operand)
            case bpf.AND:
                value &= operand
            case bpf.JUMP:
                position += operand
            case bpf.JUMP_IF_EQUAL:
                position += if_true if value == operand else if_false
            case bpf.JUMP_IF_AT_LEAST:
                position += if_true if value >= operand else if_false
            case bpf.RETURN:
                return operand


def holds(condition, arguments):
    half = arguments[condition.argument] >> (32 if condition.upper_half else 0)
    return half & condition.mask in condition.values


def action_by_rules(rules, arguments):
    for rule in rules:
        if all(holds(condition, arguments) for condition in rule.conditions):
            return rule.action
    return bpf.ALLOW


def telling_arguments(rules):
    """Combine the values that some rules look for, and some that they do not."""
    choices = [{0} for _ in range(6)]
    for rule in rules:
        for condition in rule.conditions:
            choices[condition.argument] |= {*condition.values, 12345, 1 << 32}
    return itertools.product(*choices)


@pytest.mark.parametrize("abi", [1, 9])
@pytest.mark.parametrize("name", AUDIT_IDS)
def test_program_agrees_with_rules(name, abi):
    program = program_for(name, abi)
    architecture = syscalls.architecture(AUDIT_IDS[name])
    rules_by_number = {
        number: [rule for rule in rules_for(abi) if call in rule.calls.split()]
        for call, number in architecture.numbers.items()
    }
    assert len(rules_by_number) == len(architecture.numbers)
    for number in itertools.chain(*architecture.known_calls):
        rules = rules_by_number.get(number, [])
        for arguments in telling_arguments(rules):
            action = run(program, AUDIT_IDS[name], number, arguments)
            assert action == action_by_rules(rules, arguments), (number, arguments)


def test_every_call_in_the_rules_has_a_number():
    numbered = set()
    for audit_id in AUDIT_IDS.values():
        numbered |= syscalls.architecture(audit_id).numbers.keys()
    assert {call for rule in rules_for(1) for call in rule.calls.split()} <= numbered


def test_newer_calls_and_other_conventions_are_refused():
    program = program_for("x86_64", 9)
    numbers = syscalls.architecture(AUDIT_IDS["x86_64"]).numbers
    assert run(program, AUDIT_IDS["x86_64"], numbers["mseal"] + 1) == bpf.fail(errno.ENOSYS)
    assert run(program, AUDIT_IDS["x86_64"], X32_BIT | numbers["chmod"]) == bpf.fail(errno.ENOSYS)
    assert run(program, AUDIT_IDS["i386"], numbers["mseal"]) == bpf.KILL


def test_arm_keeps_its_private_calls():
    assert run(program_for("arm", 9), AUDIT_IDS["arm"], ARM_SET_TLS) == bpf.ALLOW


def test_unknown_architecture_has_no_numbers():
    assert syscalls.architecture(S390X) is None
