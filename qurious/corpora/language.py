"""The language filter."""

from collections.abc import Callable

from qurious.errors import unknown


def language_filter(language: str) -> Callable[[str, str], bool]:
    import pycld2

    codes = {code.partition("-")[0] for name, code in pycld2.LANGUAGES if name in pycld2.DETECTED_LANGUAGES}
    if language not in codes:
        raise unknown("language", language, codes)

    def accepts(question: str, answer: str) -> bool:
        try:
            reliable, _, found = pycld2.detect(f"{question} {answer}", isPlainText=True)
        except pycld2.error:
            return True
        return not reliable or found[0][1].partition("-")[0] == language

    return accepts
