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
            from ql3.qinglong.subscriptions import pull

            pull.run(words, root, environment)
        case ["install", "pip" | "npm" as manager]:
            from ql3.qinglong.packages import installing, wishes

            installing.run("pip" if manager == "pip" else "npm", list(wishes.read(environment).values()), root)
        case ["rmlog", *_]:
            print("ql3 removes old logs by itself: see the setting keep_logs.")
        case _:
            raise Invalid("ql3 has only `ql repo` and `ql raw`")


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except (Ql3Error, OSError) as error:
        sys.exit(f"ql: {error}")
