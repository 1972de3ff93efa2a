"""Sends an adoption's request, for the command and the panel alike."""

from ql3.client.base import Client
from ql3.model.adoption import Source
from ql3.operations.tasks import adoptions
from ql3.operations.tasks.adoption_reports import Choices, Report


def adopt_source(client: Client, source: Source, choices: Choices, *, publish: bool) -> Report:
    """Create a Source's Tasks, switch its Triggers, or both. With neither, only report."""
    if publish or choices.active is not None:
        request = adoptions.Adopt(source=source, choices=choices, publish=publish)
        return client.call(adoptions.apply, request)
    return client.call(adoptions.survey, adoptions.Survey(source=source, choices=choices))
