"""Sentences for people, in a form that can be translated."""

from collections.abc import Callable
from typing import Self


class Message(str):
    """An English sentence that remembers its template and parameters.

    Logs, commands and the API use it as the string that it is. The panel looks the template up in
    the gettext catalogue instead, so the template must be a literal where the Message is made.
    """

    template: str
    parameters: dict[str, object]

    def __new__(cls, template: str, /, **parameters: object) -> Self:
        message = super().__new__(cls, _fill(template, parameters))
        message.template = template
        message.parameters = parameters
        return message

    def translated(self, gettext: Callable[[str], str]) -> str:
        """Return the sentence in another language, with any Message among its parameters."""
        parameters = {
            name: value.translated(gettext) if isinstance(value, Message) else value
            for name, value in self.parameters.items()
        }
        return _fill(gettext(self.template), parameters)


def _fill(template: str, parameters: dict[str, object]) -> str:
    """Fill in a template. One without parameters is plain text, braces included."""
    return template.format_map(parameters) if parameters else template
