"""The paths by which a stored text may refer to a deployment, or to a Project's scripts."""

import os

from ql3.deployment.folder import Deployment


def of_deployment(deployment: Deployment) -> set[str]:
    """Return the paths of the root and of the scripts, as given and without links."""
    paths = {deployment.root, deployment.scripts}
    return paths | {os.path.realpath(path) for path in paths}


def of_key_files(deployment: Deployment) -> list[str]:
    """Return the credential and keys that the settings may put outside the root, without links."""
    settings = deployment.settings
    paths = (deployment.credential_file, settings.cluster_key_file, settings.tls_key)
    return [os.path.realpath(path) for path in paths if path]


def of_scripts(deployment: Deployment, project_id: str) -> list[str]:
    """Return the path of a Project's scripts as the settings give it, and without links."""
    tops = [deployment.scripts, os.path.realpath(deployment.scripts)]
    return [top + project_ending(deployment, project_id) for top in tops]


def spellings_of_scripts(deployment: Deployment, project_id: str) -> list[str]:
    """Return the ways in which a shell line may give the path of a Project's scripts."""
    paths = list(dict.fromkeys(of_scripts(deployment, project_id)))
    home = os.path.expanduser("~")
    endings = [path.removeprefix(home) for path in paths if path.startswith(f"{home}/")]
    return paths + [start + ending for ending in endings for start in ("~", "$HOME", "${HOME}")]


def project_ending(deployment: Deployment, project_id: str) -> str:
    """Return what follows the scripts' path in that of a Project's folder. It may be empty."""
    return deployment.scripts_of(project_id).removeprefix(deployment.scripts)
