"""The CPU time that `task x.sh` takes a run, with an empty script, a config.sh and 50 Variables."""

import os
import resource
import shutil
import subprocess
import tempfile
from pathlib import Path

from ql3.qinglong.v2 import runtime

RUNS = 200


def prepare(folder: Path) -> dict[str, str]:
    """Fill a scripts folder, and return the environment of a job that uses it."""
    (folder / "x.sh").write_text("true\n")
    settings = [f'export SETTING_{number}=""\n' for number in range(100)]
    (folder / "config.sh").write_text("".join(settings))
    shutil.copytree(Path(runtime.__file__).parent, folder / "runtime")
    task = folder / "runtime" / "bin" / "task"
    task.chmod(0o755)
    variables = {f"COOKIE_{number}": "c" * 200 for number in range(50)}
    return variables | {
        "PATH": f"{task.parent}:{os.defpath}",
        "LANG": "C.UTF-8",
        "QL3_VARIABLES": " ".join(variables),
        "dir_scripts": str(folder),
        "dir_config": str(folder),
    }


def main() -> None:
    """Print the mean over many runs."""
    with tempfile.TemporaryDirectory() as folder:
        environment = prepare(Path(folder))
        for _ in range(RUNS):
            subprocess.run(["/bin/bash", "-c", "task x.sh"], env=environment, check=True)
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu_ms = (usage.ru_utime + usage.ru_stime) * 1000
    print(f"{cpu_ms / RUNS:.1f} ms of CPU a run, over {RUNS} runs")


if __name__ == "__main__":
    main()
