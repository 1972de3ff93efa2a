"""What the pages do for a role that may see or change only a part."""

import pytest
from support.in_process import Visitor

from ql3.operations.variables import variables


@pytest.mark.parametrize(
    ("path", "too_weak", "enough"),
    [
        ("/task/run?id=job", "viewer", "operator"),
        ("/tasks/matching?text=job", "viewer", "operator"),
        ("/variables/rename?name=A", "operator", "admin"),
    ],
)
def test_a_form_is_not_shown_to_someone_who_cannot_send_it(world, path, too_weak, enough):
    world.add("job")
    world.call(variables.add_entry, name="A", value="1")
    refusal = Visitor(world, world.sign_in("vera", too_weak)).get(path, 403)
    assert "does not allow this" in refusal.text
    Visitor(world, world.sign_in("olga", enough)).get(path)
