"""Makes a job run the program that the same words would run in the caller's shell."""

import os
import shutil

from ql3.cli.flags import Values
from ql3.cli.session import Session
from ql3.model.errors import Invalid
from ql3.model.tasks.command_text import calls_pull, calls_task
from ql3.model.tasks.programs import named_programs
from ql3.model.tasks.working_directory import scripts_folder_of


def runs_like_caller(session: Session, values: Values) -> bool:
    """Return whether the caller's PATH and working directory mean anything to the job.

    They do not on another machine, nor to a job in QingLong's environment.
    """
    command = values["command"]
    for_qinglong = values.get("qinglong", calls_task(command) or calls_pull(command))
    return not session.settings.server and not for_qinglong


def resolve_program(session: Session, values: Values) -> None:
    """Give an argument list its program's full path, or a shell line the caller's PATH."""
    if not runs_like_caller(session, values):
        return
    command = values["command"]
    if isinstance(command, list):
        program, *arguments = command
        values["command"] = [_full_path(program, cwd=values.get("cwd") or ""), *arguments]
    elif "PATH" not in values.get("env", ()) and _needs_callers_path(session, command):
        values.setdefault("env", {})["PATH"] = os.environ["PATH"]


def _full_path(program: str, *, cwd: str) -> str:
    if "/" in program:
        if scripts_folder_of(cwd):
            return program  # The job finds it from its working directory, wherever that is.
        path: str | None = os.path.join(cwd, program)
    else:
        path = shutil.which(program)
    if not path and program == "task":
        raise Invalid("task is not on your PATH; for QingLong's task command, add --qinglong")
    if not path:
        raise Invalid(
            "{program} is not on your PATH; give its full path, or quote the line as one word",
            program=program,
        )
    return os.path.abspath(path)


def _needs_callers_path(session: Session, line: str) -> bool:
    """Return whether the job's PATH would miss a program of a line, or find another."""
    for program in named_programs(line):
        for_caller = shutil.which(program)
        if for_caller is None:
            continue
        for_job = shutil.which(program, path=session.settings.job_path)
        # Folders are compared, not files: a virtual environment's python is a link to another,
        # and acts differently.
        if not for_job or not os.path.samefile(
            os.path.dirname(for_caller), os.path.dirname(for_job)
        ):
            return True
    return False
