"""The language filter, on CLD2. It drops a pair only on evidence, since code and short text give little."""

from collections.abc import Callable
from typing import Any

from qurious.errors import unknown

SAMPLE_CHARACTERS = 1000
SHORT_BYTES = 25  # A shorter title, such as "Python and MySQL", misleads the detector.
_CLD2_CODES = {"he": "iw", "jv": "jw", "nb": "no"}


def language_filter(language: str) -> Callable[[str, str], bool]:
    """A test of (question, answer) for an ISO 639-1 code such as "en"."""
    import pycld2

    code = _CLD2_CODES.get(language.lower(), language.lower())
    known = {code.partition("-")[0] for name, code in pycld2.LANGUAGES if name in pycld2.DETECTED_LANGUAGES}
    if code not in known:
        raise unknown("language code", language, (code for code in known if len(code) == 2))

    def languages(text: str, **options: Any) -> list[str]:
        """Those surely in `text`, the main one first."""
        try:
            reliable, _, found = pycld2.detect(text, isPlainText=True, **options)
        except pycld2.error:  # CLD2 refuses control characters.
            reliable, _, found = pycld2.detect("".join(filter(str.isprintable, text)), True, **options)
        return [entry[1].partition("-")[0] for entry in found if reliable and entry[1] != "un"]

    def accepts(question: str, answer: str) -> bool:
        in_pair = languages(f"{question} {answer[:SAMPLE_CHARACTERS]}", bestEffort=True, hintLanguage=code)
        if in_pair and in_pair[0] != code:
            return False
        # The question is the target, and a long answer would outvote it.
        in_question = languages(question, hintLanguage=code) if len(question.encode()) >= SHORT_BYTES else []
        return not in_question or code in in_question

    return accepts
