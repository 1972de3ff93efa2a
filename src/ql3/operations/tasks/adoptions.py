"""Adopting a source: report on it, publish it switched off, and switch it on.

Doing any of these again changes nothing.
"""

import msgspec
from msgspec import UNSET, UnsetType

from ql3.model.access.credentials import Assurance
from ql3.model.adoption import Source
from ql3.operations.operation import Call, Operation, Request, WriteRequest, operation
from ql3.operations.tasks.adoption_plans import Adoption
from ql3.operations.tasks.adoption_reports import Choices, Report


class Survey(Request, kw_only=True):
    """A source to report on."""

    source: Source
    choices: Choices = msgspec.field(default_factory=Choices)


class Adopt(WriteRequest, kw_only=True):
    """A source to adopt."""

    source: Source
    choices: Choices = msgspec.field(default_factory=Choices)
    publish: bool = True
    """False only switches what was adopted before."""
    replaced_files: dict[str, str] | UnsetType = UNSET
    """The former digests of the files that a survey's steps have changed. A new one's is empty."""


@operation("adoption.survey", "task.create")
def survey(call: Call, request: Survey) -> Report:
    """Give a verdict on each row of a source, and write nothing."""
    adoption = Adoption(call, request.source, request.choices, publish=False, replaced_files={})
    return adoption.report()


def _prepare(call: Call, request: Adopt) -> Adoption:
    """Publish all that a source holds in one transaction, or switch its Triggers."""
    return Adoption(
        call,
        request.source,
        request.choices,
        publish=request.publish,
        replaced_files=request.replaced_files or {},
    )


def _commit(call: Call, adoption: Adoption) -> Report:
    return adoption.commit(call)


apply = Operation(
    name="adoption.apply",
    permission="task.create",
    assurance=Assurance.DELEGATED,
    function=_commit,
    prepare=_prepare,
)
