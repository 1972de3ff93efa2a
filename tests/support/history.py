"""Makes finished Runs with log files, without processes, and has retention sweep them."""

from pathlib import Path

from ql3.daemon.retention import Retention
from ql3.model.runs.run import Outcome
from ql3.model.tasks.definitions import Schemas
from ql3.operations.runs import run_details, run_logs, runs
from ql3.runner import logs
from ql3.store import endings
from support.scheduling import start_runs


def log_path(world, run_id):
    return Path(logs.path_of(world.deployment.logs, run_id, 1))


def end_run(world, run_id, state="succeeded", printed=0, **outcome):
    """End a Run's first Attempt, whose job printed so many bytes."""
    if printed:
        path = log_path(world, run_id)
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(b"%015d\n" % 0 + b"x" * printed)
    exit_code = {"succeeded": 0, "failed": 1}.get(state)
    ended = Outcome(state=state, exit_code=exit_code, log_bytes=printed, **outcome)
    with world.db.transaction():
        endings.finish(world.db, Schemas(), world.node.name, {(run_id, 1): ended}, world.now_ms)


def make_runs(world, task_id, count=1, **ending):
    """Run a Task by hand, a second apart, and return the ids."""
    run_ids = []
    for _ in range(count):
        world.now_ms += 1000
        run_ids.append(world.call(runs.start, task_id=task_id).run.run_id)
        start_runs(world)
        end_run(world, run_ids[-1], **ending)
    return run_ids


def sweep(world):
    """Do all that retention has to do, and return the number of batches."""
    retention = Retention(world.db, world.deployment, world.node.name)
    return sum(iter(retention.step, False))


def kept(world, task_id=None):
    return [run.run_id for run in world.runs(task_id)]


def logged(world):
    """The ids of the Runs that have a log file."""
    paths = Path(world.deployment.logs).glob("*/*.log")
    return sorted(int(path.name.split(".")[0]) for path in paths if path.is_file())


def loss_of(world, run_id):
    """The reason why a Run's log is not whole, on which its page and the Run's detail agree."""
    loss = world.call(run_logs.read_log, run_id=run_id).loss
    assert world.call(run_details.show, run_id=run_id).log_losses == ([loss] if loss else [])
    return loss and loss.reason
