"""The tokens that scores are counted over.

Published outputs are lower-cased Penn Treebank tokens and a model writes ordinary text. Both must give the
same tokens here, so the Treebank's escapes are undone first, and where Treebank tokenisers disagree with one
another (the full stop of an abbreviation), the finer split is taken.
"""

import functools
import unicodedata
from collections.abc import Callable, Sequence

import regex

Tokens = Sequence[str]

SPELLINGS = {
    **{"-lrb-": "(", "-rrb-": ")", "-lsb-": "[", "-rsb-": "]", "-lcb-": "{", "-rcb-": "}"},
    **dict.fromkeys(["``", "''", "“", "”", "„", "«", "»"], '"'),
    **dict.fromkeys(["`", "‘", "’"], "'"),
    **dict.fromkeys(["–", "—"], "--"),
    **{"\\/": "/", "\\*": "*", "£": "#"},
}
SPELLING = regex.compile("|".join(map(regex.escape, SPELLINGS)))
CLITIC = regex.compile(r"(?:n't|'(?:s|m|d|re|ve|ll))\b|(?<=\bcan)not\b|(?<=\b(?:gon|wan))na\b|(?<=\bgot)ta\b")
TOKEN = regex.compile(
    r"""(?V1x)
      '(?:s|m|d|re|ve|ll)\b
    | (?&letter)++ (?: (?: [-.'/] | (?<=\d)[,:](?=\d) ) (?&letter)++ )*+
    | \.\.\.+ | --+ | \S
    # Chinese and Japanese are written without spaces, so each of their characters is a token.
    (?(DEFINE) (?<letter> [\w--[\p{Han}\p{Hiragana}\p{Katakana}]] ))
    """
)
WORD = regex.compile(r"[\p{L}\p{M}\p{N}]+")


@functools.lru_cache(maxsize=1 << 16)
def _split(chunk: str) -> Tokens:
    plain = SPELLING.sub(lambda match: SPELLINGS[match[0]], chunk)
    return tuple(match[0] for match in TOKEN.finditer(CLITIC.sub(r" \g<0>", plain)))


def tokenize(text: str) -> Tokens:
    """Lower-cased words and punctuation: `Who didn't (yet)?` gives `who did n't ( yet ) ?`."""
    tokens = [token for chunk in unicodedata.normalize("NFKC", text).lower().split() for token in _split(chunk)]
    # Stanford's tokeniser ends a sentence that ends in an abbreviation with a second full stop.
    return [token for token, last in zip(tokens, ["", *tokens], strict=False) if not token == last == "."]


def word_splitter(stemmed: bool) -> Callable[[Tokens], Tokens]:
    """Turns tokens into ROUGE's words: runs of letters and digits, stemmed if longer than three."""
    stem: Callable[[str], str] = str
    if stemmed:
        from nltk.stem.porter import PorterStemmer

        stem = PorterStemmer().stem

    @functools.cache
    def words(token: str) -> Tokens:
        return [stem(word) if len(word) > 3 else word for word in WORD.findall(token)]

    return lambda tokens: [word for token in tokens for word in words(token)]
