"""Makes the Tasks of release 0.1.0 name the scripts folder where they hold its path.

That release recorded the path nowhere else, and the deployment may have moved since. So a former
path is taken for the scripts folder only on evidence. A likely name alone is none.
"""

import os
import shlex
from collections.abc import Iterator

from ql3.deployment import locations, pip_programs
from ql3.deployment.folder import Deployment
from ql3.deployment.settings import Settings
from ql3.model.tasks.definitions import Task
from ql3.model.tasks.scripts_folder import config_changes, path_within
from ql3.store import deployment_paths
from ql3.store.database import Database
from ql3.store.deployment_paths import OldRevision


def replace_with_names(db: Database, deployment: Deployment) -> None:
    """Supplement every revision that starts among the scripts, at their path or a former one."""
    revisions = list(deployment_paths.old_revisions(db))
    former = []
    if not deployment.clustered:  # A node cannot tell what another node has at a path.
        former = sorted(_Evidence(deployment, revisions).former_paths())
        deployment_paths.remember(db, former)
    changes = []
    for old in revisions:
        project_id = old.task.project_id
        ending = locations.project_ending(deployment, project_id)
        scripts_paths = locations.of_scripts(deployment, project_id)
        scripts_paths += [path + ending for path in former]
        if keys := config_changes(old.task, scripts_paths):
            changes.append((old, keys))
    deployment_paths.supplement(db, changes)
    for project_id in deployment_paths.project_ids(db):
        pip_programs.make_movable(deployment.scripts_of(project_id), deployment.settings.job_user)


class _Evidence:
    """What the revisions, the settings and this machine tell of where the scripts were."""

    def __init__(self, deployment: Deployment, revisions: list[OldRevision]) -> None:
        self._deployment = deployment
        self._revisions = revisions
        self._setting = os.path.normpath(Settings.load({"root": deployment.root}, {}).scripts)
        is_relative = not os.path.isabs(self._setting)
        self._ending = f"/{self._setting if is_relative else Settings(root='').scripts}"
        """How the scripts' path ends, if they lay in the deployment's folder."""

    def former_paths(self) -> set[str]:
        """Return the paths that are proven, or else the only one that the panel's Tasks suggest."""
        candidates = {path for old in self._revisions for path in self._candidates(old.task)}
        proven = {path for path in candidates if self._lies_beside_our_keys(path)}
        proven.update(self._paths_of_trials())
        if os.path.isabs(self._setting):
            proven.add(self._setting)
        if proven or self._deployment.scripts in candidates:
            return proven
        suggested = set(self._paths_of_panel_tasks())
        return suggested if len(suggested) == 1 else set()

    def _candidates(self, task: Task) -> Iterator[str]:
        """Yield the folders, from a Task's working directory upwards, that have the right name."""
        folder = os.path.normpath(task.spec.config["workingDirectory"])
        while folder.strip("/"):
            if folder.endswith(self._ending):
                yield folder
            folder = os.path.dirname(folder)

    def _lies_beside_our_keys(self, path: str) -> bool:
        """Return whether the folder around a path is another copy of this deployment."""
        other_root = path.removesuffix(self._ending)
        # A key's file is named after its id, which is random.
        return any(
            os.path.exists(other_root + key_file.removeprefix(self._deployment.root))
            for key_file in self._deployment.key_files()
        )

    def _paths_of_trials(self) -> Iterator[str]:
        """Yield the paths that the panel wrote into trials, which are named after their script."""
        for old in self._revisions:
            task = old.task
            if old.is_trial and old.from_panel and self._is_script(task, task.name):
                script = f"{task.spec.config['workingDirectory']}/{os.path.basename(task.name)}"
                ending = f"{self._project_ending(task)}/{task.name}"
                if script.endswith(ending) and script != ending:
                    yield script.removesuffix(ending)

    def _paths_of_panel_tasks(self) -> Iterator[str]:
        """Yield the paths, gone from here, in which a Task from the panel ran one of our files."""
        for old in self._revisions:
            for path in self._candidates(old.task):
                if old.from_panel and not os.path.exists(path) and self._runs_ours(old.task, path):
                    yield path

    def _runs_ours(self, task: Task, path: str) -> bool:
        """Return whether a Task's command names a script, if the scripts were at this path."""
        config = task.spec.config
        folder = path_within(config["workingDirectory"], [path + self._project_ending(task)])
        if folder is None:
            return False
        try:
            words = shlex.split(config["command"].get("command", ""))
        except ValueError:
            return False
        if words[:1] == ["task"]:  # It finds a script from the top, wherever it starts.
            return any(self._is_script(task, word) for word in words)
        return any(self._is_script(task, f"{folder}/{word}") for word in words)

    def _project_ending(self, task: Task) -> str:
        return locations.project_ending(self._deployment, task.project_id)

    def _is_script(self, task: Task, path: str) -> bool:
        return os.path.isfile(f"{self._deployment.scripts_of(task.project_id)}/{path}")
