"""The language filter, on CLD2. It drops a pair only on evidence, since code and short text give little."""

from collections.abc import Callable

from qurious.errors import unknown

SAMPLE_CHARACTERS = 1000
# Shorter text, such as "Python and MySQL", misleads the detector when it is judged alone.
SHORT_QUESTION_BYTES, SHORT_ANSWER_BYTES = 25, 40
_CLD2_CODES = {"he": "iw", "jv": "jw", "nb": "no"}


def language_filter(language: str) -> Callable[[str, str], bool]:
    """A test of (question, answer) for an ISO 639-1 code such as "en"."""
    import pycld2

    code = _CLD2_CODES.get(language.lower(), language.lower())
    known = {code.partition("-")[0] for name, code in pycld2.LANGUAGES if name in pycld2.DETECTED_LANGUAGES}
    if code not in known:
        raise unknown("language code", language, (code for code in known if len(code) == 2))

    def languages(text: str, best_effort: bool = False) -> list[str]:
        """Those surely in `text`, the main one first."""
        options = {"isPlainText": True, "hintLanguage": code, "bestEffort": best_effort}
        try:
            reliable, _, found = pycld2.detect(text, **options)
        except pycld2.error:  # CLD2 refuses control characters.
            reliable, _, found = pycld2.detect("".join(filter(str.isprintable, text)), **options)
        return [entry[1].partition("-")[0] for entry in found if reliable and entry[1] != "un"]

    def accepts(question: str, answer: str) -> bool:
        sample = answer[:SAMPLE_CHARACTERS]
        if len(sample.encode()) >= SHORT_ANSWER_BYTES:
            in_answer = languages(sample)
        else:
            in_answer = languages(f"{question} {answer}", best_effort=True)
        if in_answer and in_answer[0] != code:
            return False
        in_question = languages(question) if len(question.encode()) >= SHORT_QUESTION_BYTES else []
        return not in_question or code in in_question

    return accepts
