"""To be deleted once nothing imports it."""

from ugac_med.inference.translator import Translator

PictureTranslator = Translator


def translator_class(model: object) -> type[Translator]:
    return Translator
