"""What a fan-in waits for, and how the steps of a chain stand for a due time."""

from ql3.model.messages import Message
from ql3.model.sentences.wording import Wording

SENTENCES = {
    "awaiting_all": Wording(
        Message("{task} runs when all of {tasks} have succeeded for one due time.")
    ),
    "fan_in_waits": Wording(
        Message("{task} waits for {tasks} to succeed for the due time {last}.")
    ),
    "fan_in_held": Wording(
        Message("{task} waits for {tasks}, whose work for the due time {last} is still under way.")
    ),
    "fan_in_complete": Wording(
        Message("All of {tasks} have succeeded for the due time {last}, so {task} is next.")
    ),
    "step_waiting": Wording(Message("{task} has not had its turn yet.")),
    "step_ran_before": Wording(
        Message("{task} had Run {run}, and more work for that due time is on its way to it.")
    ),
    "step_blocked": Wording(Message("{task} did not run, because {upstream} did not succeed.")),
    "step_not_due": Wording(Message("{task} was not due at {last}.")),
    "step_before": Wording(
        Message("{task} had no schedule yet at {last}, and has not been run for that time.")
    ),
    "step_unrecorded": Wording(Message("History holds no Run of {task} for the due time {last}.")),
}
