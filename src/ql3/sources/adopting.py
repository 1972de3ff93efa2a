"""The steps of an adoption, for the command and the panel alike."""

from ql3.admin import adoptions
from ql3.admin.adoptions import Choices, Report
from ql3.client import Client
from ql3.model.adoption import Source


def carry_out(client: Client, source: Source, choices: Choices, *, publish: bool) -> Report:
    """Publish, switch, do both, or with neither asked for only report."""
    if publish or choices.active is not None:
        return client.call(adoptions.apply, adoptions.Adopt(source=source, choices=choices, publish=publish))
    return client.call(adoptions.survey, adoptions.Survey(source=source, choices=choices))
