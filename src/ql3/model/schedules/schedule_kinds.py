"""The registry of the kinds of Trigger, and what can be asked of a spec of any kind."""

from ql3.model.errors import Unsupported
from ql3.model.messages import Message
from ql3.model.schedules.kinds import Kind
from ql3.model.schedules.kinds.after import AfterKind
from ql3.model.schedules.kinds.after_all import AfterAllKind
from ql3.model.schedules.kinds.at import AtKind
from ql3.model.schedules.kinds.boot import BootKind
from ql3.model.schedules.kinds.cron import CronKind
from ql3.model.schedules.kinds.interval import IntervalKind
from ql3.model.specs import TRIGGER_BUDGET, Descriptor, Registry, Spec

KINDS: dict[str, Kind] = {
    kind.schema: kind
    for kind in (CronKind(), IntervalKind(), AtKind(), BootKind(), AfterKind(), AfterAllKind())
}
"""By schema. A Task's new Triggers are numbered in this order."""

BUILT_IN = tuple(
    Descriptor(schema=kind.schema, normalize=kind.normalize, read=kind.read)
    for kind in KINDS.values()
)
SCHEDULES = Registry("TRIGGER", TRIGGER_BUDGET, BUILT_IN)
"""The context in which a Trigger's spec is normalized is the time of the write."""


def warnings(spec: Spec, now_ms: int) -> tuple[Message, ...]:
    """Return what is valid in a normalized spec, but seldom meant."""
    return KINDS[spec.schema].warnings(spec.config, now_ms) if spec.schema in KINDS else ()


def describe(spec: Spec) -> Message | None:
    """Return a schedule in words, or None if this version does not understand it."""
    try:
        return SCHEDULES.read(spec).calendar.describe()
    except Unsupported:
        return None


def crontab_text(spec: Spec) -> str | None:
    """Return a cron expression or a macro such as `@every 90m`, or None for an unknown kind."""
    return KINDS[spec.schema].crontab_text(spec.config) if spec.schema in KINDS else None
