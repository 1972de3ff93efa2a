"""Outages are listed a page at a time, like every other list."""

from ql3.operations.health import outages


def test_pages_lose_none_of_the_outages_that_began_at_once(world):
    keys = [(3000, "a"), (2000, "a"), (2000, "b"), (2000, "c"), (1000, "a")]
    world.db.insert_values(
        "outages",
        ["began_ms", "node", "ended_ms", "cause", "start_known"],
        [(began_ms, node, 4000, "suspended", True) for began_ms, node in keys],
    )
    first = world.call(outages.list_outages, limit=2)
    rest = world.call(outages.list_outages, after=first.next)
    assert [(view.began_ms, view.node) for view in first.items + rest.items] == keys
    assert rest.next is None
    assert len(world.call(outages.list_outages, until_ms=2000, after=first.next).items) == 1
