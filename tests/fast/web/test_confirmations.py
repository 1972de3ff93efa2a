"""What the panel says after a write."""

import re

import translations
from support.in_process import Visitor

from ql3.operations.operation import WriteRequest
from ql3.registry import OPERATIONS
from ql3.web.confirmations import OPPOSITES, SENTENCES

WRITES = {
    name: operation
    for name, operation in OPERATIONS.items()
    if issubclass(operation.request_type, WriteRequest)
}


def test_every_write_has_a_sentence_made_of_its_own_fields():
    assert SENTENCES.keys() == WRITES.keys()
    opposites = [(name, f"{{{field}}} {text}") for name, (field, text) in OPPOSITES.items()]
    for name, sentence in [*SENTENCES.items(), *opposites]:
        write = WRITES[name]
        fields = {*write.request_type.__struct_fields__, *write.result_type.__struct_fields__}
        places = set(re.findall(r"\{(\w+)\}", sentence.replace("{task}", "{task_id}")))
        assert places <= fields, name


def test_no_page_says_only_that_something_was_done():
    bare = re.compile(r"(Done|Saved|OK|Success|Updated)[.!]($| )")
    assert list(filter(bare.match, translations.templates())) == []


def test_a_button_says_what_it_did_and_to_what(world):
    world.add("db", name="Back up {db}")
    visitor = Visitor(world, world.sign_in("olga", "owner"))
    page = visitor.get("/task", id="db")
    (disable,) = [form for form in page.all("form") if "task.disable" in form.fields().values()]

    def said(**typed):
        page = visitor.send(disable, mutationId=repr(typed), **typed)
        return page.one(id="flash").text

    assert said() == "Disabled Back up {db}."
    assert said(taskId="db") == "Nothing to change."
    visitor.speak("zh")
    assert said(operation="task.archive") == "已归档 Back up {db}。"
