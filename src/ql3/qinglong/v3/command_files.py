"""The entry points of `ql3-task` and `ql3-trigger`."""

from ql3 import lean_start


def task_tool() -> int:
    """Run `ql3-task`, and return its exit code."""
    lean_start.prepare_command()
    from ql3.qinglong.v3 import tools

    return tools.main(tools.TASK_TOOL)


def trigger_tool() -> int:
    """Run `ql3-trigger`, and return its exit code."""
    lean_start.prepare_command()
    from ql3.qinglong.v3 import tools

    return tools.main(tools.TRIGGER_TOOL)
