# Written by `make stubs`. Do not edit.
import os
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Literal

import ql3.model.tasks.commands

class Declaration: ...

def unwrapped(value: object) -> object: ...

class Task(Declaration):
    def __init__(
        self,
        *,
        cron: str | Sequence[str] = ...,
        every: str | timedelta | Sequence[str | timedelta] = ...,
        at: str | datetime | Sequence[str | datetime] = ...,
        boot: bool = ...,
        after: str | Sequence[str] = ...,
        after_any: str | Sequence[str] = ...,
        after_all: str | Sequence[str] = ...,
        after_failure: str | Sequence[str] = ...,
        timezone: str = ...,
        misfire: Literal["skip", "fire_once"] = ...,
        name: str | None = ...,
        description: str | None = ...,
        command: str | list[str] | tuple[str, ...] = ...,
        shell: Literal["/bin/sh", "/bin/bash"] | None = ...,
        cwd: str | os.PathLike[str] | None = ...,
        env: Mapping[str, str | None] = ...,
        variables: list[str] | tuple[str, ...] = ...,
        secrets: Mapping[str, str | None] = ...,
        timeout: str | timedelta | None = ...,
        overlap: Literal["skip", "queue", "replace", "allow"] = ...,
        retries: int = ...,
        retry_delay: str | timedelta | None = ...,
        delay: str | timedelta | None = ...,
        idle_exit: int = ...,
        params: Mapping[str, str | None] = ...,
        locks: list[str] | tuple[str, ...] = ...,
        catch_up: str | timedelta | None = ...,
        same_node: bool = ...,
        memory: str | None = ...,
        cpu_time: str | timedelta | None = ...,
        nice: int = ...,
        sandbox: bool = ...,
        needs_job_user: bool = ...,
        folders: str | Sequence[str] = ...,
        read: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] = ...,
        write: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] = ...,
        user: str | None = ...,
        node: str | None = ...,
        notify: Literal["problems", "always", "output", "never"] = ...,
        channels: list[str] | tuple[str, ...] = ...,
        expect_success: str | timedelta | None = ...,
        expect_duration: str | timedelta | None = ...,
        qinglong: bool = ...,
        manage: bool = ...,
        pull: bool = ...,
        subscription: ql3.model.tasks.commands.SubscriptionSettings | None = ...,
        packages: ql3.model.tasks.commands.PackageList | None = ...,
        labels: Mapping[str, str | None] = ...,
        enabled: bool = ...,
        triggers: Mapping[str, Trigger] = ...,
    ) -> None: ...

class Trigger(Declaration):
    def __init__(
        self,
        *,
        cron: str | Sequence[str] = ...,
        every: str | timedelta | Sequence[str | timedelta] = ...,
        at: str | datetime | Sequence[str | datetime] = ...,
        boot: bool = ...,
        after: str | Sequence[str] = ...,
        after_any: str | Sequence[str] = ...,
        after_all: str | Sequence[str] = ...,
        after_failure: str | Sequence[str] = ...,
        timezone: str = ...,
        misfire: Literal["skip", "fire_once"] = ...,
        enabled: bool = ...,
    ) -> None: ...
