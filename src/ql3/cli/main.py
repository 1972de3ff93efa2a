"""The entry point of `ql3`."""

from ql3 import lean_start


def main() -> None:
    """Run the command that was typed."""
    lean_start.prepare_command()
    from ql3.cli import program

    program.run()
