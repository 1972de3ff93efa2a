"""The options of a Task that the supervisor carries out. The daemon and the runner pass them on."""

from typing import NamedTuple


class ProcessSettings(NamedTuple):
    """Each field takes the value of the `Command` field of the same name, if the Task sets it."""

    timeout_ms: int | None = None
    memory_bytes: int | None = None
    cpu_time_ms: int | None = None
    nice: int = 0
