"""The CPU time that `task x.sh` takes a run, with an empty script, a config.sh and 50 Variables."""

import os
import resource
import subprocess
import tempfile
from pathlib import Path

from ql3.qinglong.v2 import runtime

RUNS = 200


def main() -> None:
    variables = {f"COOKIE_{number}": "c" * 200 for number in range(50)}
    command = ["/bin/bash", "-c", "task x.sh"]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "x.sh").write_text("true\n")
        Path(folder, "config.sh").write_text(
            "".join(f'export SETTING_{number}=""\n' for number in range(100))
        )
        task = Path(folder, "bin", "task")
        task.parent.mkdir()
        task.write_bytes(Path(runtime.__file__).with_name("bin").joinpath("task").read_bytes())
        task.chmod(0o755)
        own = {
            "PATH": f"{task.parent}:{os.defpath}",
            "LANG": "C.UTF-8",
            "QL3_VARIABLES": " ".join(variables),
        }
        for _ in range(RUNS):
            subprocess.run(
                command,
                env=variables | own | {"dir_scripts": folder, "dir_config": folder},
                check=True,
            )
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(f"{(used.ru_utime + used.ru_stime) / RUNS * 1000:.1f} ms of CPU a run, over {RUNS} runs")


if __name__ == "__main__":
    main()
