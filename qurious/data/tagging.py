"""Tokens, parts of speech and entity indicators for a question and its fact."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from qurious.data import english
from qurious.specs.base import Record

if TYPE_CHECKING:
    from spacy.tokens import Doc

# The Penn Treebank's tags; 0 stands for any other.
POS_TAGS = (  # noqa: SIM905
    "? $ '' , -LRB- -RRB- . : ADD AFX CC CD DT EX FW HYPH IN JJ JJR JJS LS MD NFP NN NNP NNPS NNS PDT POS PRP "
    "PRP$ RB RBR RBS RP SYM TO UH VB VBD VBG VBN VBP VBZ WDT WP WP$ WRB XX ``"
).split()
INDICATORS = ("O", "BN", "IN", "BA", "IA")  # the entity is named in the question (N), or is the answer (A)
_BRACKETS = {"-LRB-": "(", "-RRB-": ")", "-LSB-": "[", "-RSB-": "]", "``": '"', "''": '"'}
_JOINERS = {"of", "the", "de", "-", "&"}


class Token(NamedTuple):
    text: str  # cased as it would be inside a sentence
    spaced: bool  # a space follows it
    pos: str
    indicator: str = "O"

    @property
    def word(self) -> str:
        return self.text.lower()


def _parse(texts: Iterable[str], needs: Sequence[str] = ()) -> Iterator["Doc"]:
    cleaned = (" ".join(_BRACKETS.get(word.upper(), word) for word in text.split()) for text in texts)
    return english.parse(cleaned, needs=needs)


def words_of(texts: Iterable[str]) -> Iterator[list[str]]:
    return ([token.text.lower() for token in doc] for doc in _parse(texts))


def tag(records: Sequence[Record]) -> Iterator[tuple[list[Token], list[Token]]]:
    """The question's and the fact's tokens of each record."""
    texts = list(dict.fromkeys(record[field] for record in records for field in ("question", "fact")))
    tagged = dict(zip(texts, map(_tokens, _parse(texts, ["tags"])), strict=True))
    hints = words_of(record.get(field, "") for record in records for field in ("entity", "answer"))
    for record, entity, answer in zip(records, hints, hints, strict=True):
        question, fact = tagged[record["question"]], tagged[record["fact"]]
        names, kind = _entity(question, fact, set(entity) - _JOINERS, set(answer) - _JOINERS)
        yield _marked(question, names, kind), _marked(fact, names, kind)


def _tokens(doc: "Doc") -> list[Token]:
    tokens = [Token(token.text, bool(token.whitespace_), token.tag_) for token in doc]
    if tokens and tokens[0].text.istitle() and not tokens[0].pos.startswith(("NN", "JJ")):
        tokens[0] = tokens[0]._replace(text=tokens[0].word)
    return tokens


def _is_name(token: Token) -> bool:
    return token.text[0].isupper() or token.pos.startswith("NNP")


def _entity(question: list[Token], fact: list[Token], given: set[str], answer: set[str]) -> tuple[set[str], str]:
    """The words of the entity that the fact is about, and N or A. Unless given, it is the fact's subject."""
    rest = itertools.dropwhile(lambda token: not _is_name(token), fact)
    subject = list(itertools.takewhile(lambda token: _is_name(token) or token.word in _JOINERS, rest))
    names = given or {token.word for token in subject} - _JOINERS
    if names and names <= answer:
        return names, "A"
    # A question may say "Egyptian" of Egypt, or "IBM" of International Business Machines Corporation.
    stems = {name[:5] for name in names}
    asked = {token.word for token in question if token.word in names or (_is_name(token) and token.word[:5] in stems)}
    initials = "".join(token.text[0] for token in subject if _is_name(token))
    asked |= {token.word for token in question if len(token.text) > 1 and initials.startswith(token.text)}
    if len(names & answer) > len(asked):
        return names | answer, "A"
    if asked:
        return names | asked, "N"
    shared = {token.word for token in question if _is_name(token)} & {token.word for token in fact}
    if not given and answer and shared and answer.isdisjoint(token.word for token in fact):
        return names | shared, "N"
    return names, "A"


def _marked(tokens: list[Token], names: set[str], kind: str) -> list[Token]:
    marked, inside = [], False
    for token, following in itertools.zip_longest(tokens, tokens[1:]):
        joins = inside and token.word in _JOINERS and following is not None and following.word in names
        belongs = token.word in names or joins
        marked.append(token._replace(indicator=f"{'I' if inside else 'B'}{kind}") if belongs else token)
        inside = belongs
    return marked
