"""Every sentence that ql3 says about a due time or a problem, with the command that mends it.

`why`, `status`, notifications and the panel all speak through this table.
"""

from ql3.model.sentences import (
    backfills,
    blackouts,
    chains,
    daemon,
    due_times,
    endings,
    expectations,
    fan_ins,
    gaps,
    locks,
    machine,
    nodes,
    outlook,
    routing,
    unfinished,
)

SENTENCES = {
    **endings.SENTENCES,
    **unfinished.SENTENCES,
    **due_times.SENTENCES,
    **gaps.SENTENCES,
    **outlook.SENTENCES,
    **fan_ins.SENTENCES,
    **chains.SENTENCES,
    **blackouts.SENTENCES,
    **locks.SENTENCES,
    **expectations.SENTENCES,
    **backfills.SENTENCES,
    **daemon.SENTENCES,
    **nodes.SENTENCES,
    **routing.SENTENCES,
    **machine.SENTENCES,
}
