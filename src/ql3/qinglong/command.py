"""What a job's `ql` command runs."""

import os
import sys

from ql3.model.errors import Invalid, Ql3Error


def main(words: list[str]) -> None:
    environment, root = dict(os.environ), os.environ["dir_scripts"]  # noqa: SIM112
    for name in environment:  # No program that a pull starts gets its secrets by accident.
        if name.startswith("sub_"):
            del os.environ[name]
    match words:
        case ["repo" | "raw", *_]:
            from ql3.qinglong.v2.runtime.lib import ql3_api
            from ql3.scripts.subscriptions import pull

            pull.run(words, root, environment, ql3_api.call)
        case ["install", "pip" | "npm" as manager]:
            from ql3.scripts.packages import installing, package_list

            installing.run(
                "pip" if manager == "pip" else "npm",
                list(package_list.read(environment).values()),
                root,
            )
        case ["rmlog", *_]:
            print("ql3 removes old logs by itself: see the setting keep_logs.")
        case _:
            raise Invalid("ql3 has only `ql repo` and `ql raw`")


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except (Ql3Error, OSError) as error:
        sys.exit(f"ql: {error}")
