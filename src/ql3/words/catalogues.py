"""The gettext catalogues under `ql3/locale`. An English template is the key of its translation."""

import gettext
from functools import cache
from pathlib import Path

import ql3

LANGUAGES = {"en": "en", "zh": "zh_CN"}
"""The locale of each language code that a visitor or a channel may choose."""


class _Catalogue(gettext.GNUTranslations):
    _catalog: dict[str, str]

    def entries(self) -> dict[str, str]:
        """Return the translations by template. The header, whose key is empty, is left out."""
        return {template: text for template, text in self._catalog.items() if template}


@cache
def translations(code: str) -> dict[str, str]:
    """Return a language's translations by template. English has none."""
    if code == "en":
        return {}
    folder = Path(ql3.__file__).with_name("locale")
    return gettext.translation("ql3", folder, [LANGUAGES[code]], class_=_Catalogue).entries()


def templates() -> list[str]:
    """Return every English template. Each catalogue is complete, so any one has them all."""
    return list(translations("zh"))
