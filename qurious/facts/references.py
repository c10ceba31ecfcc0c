"""Finds what a description calls its entity, and every place that refers to it."""

import dataclasses
from collections.abc import Iterable
from typing import TYPE_CHECKING

from qurious.facts.words import content_words

if TYPE_CHECKING:
    from spacy.tokens import Doc, Token

SUBJECTS = {"nsubj", "nsubjpass"}
POSSESSIVE_OF = {"he": "his", "she": "her", "it": "its", "they": "their"}


@dataclasses.dataclass(frozen=True)
class References:
    name: str
    heads: frozenset[int]  # The tokens that head a mention of the entity.
    replacements: dict[int, str]  # What to write in place of a token; "" leaves it out.

    def write(self, tokens: Iterable["Token"]) -> str:
        """The tokens' text in order, with the name in place of each reference."""
        text, previous = "", None
        for _, token in sorted({token.i: token for token in tokens}.items()):
            if token.is_space or not (word := self.replacements.get(token.i, token.text)):
                continue
            if word == "," and text.endswith(","):
                continue
            touches = previous is not None and previous.i == token.i - 1 and not previous.whitespace_
            text += word if touches or word in {",", ";", ":", "."} else f" {word}"
            previous = token
        return text.strip(" ,;:-–—")


def children(token: "Token", *relations: str) -> list["Token"]:
    return [child for child in token.children if child.dep_ in relations]


def subject_of(verb: "Token") -> "Token | None":
    return next((child for child in reversed(list(verb.lefts)) if child.dep_ in SUBJECTS), None)


def resolve(doc: "Doc", entity: str = "") -> References:
    """A description opens with its entity. Later subjects that are a pronoun, a part of the name, or
    "the" and what the first sentence said that it is ("the company") refer to it too."""
    sentences = list(doc.sents)
    opening = subject_of(sentences[0].root) if sentences else None
    named = opening is not None and _is_name(opening, entity)
    name = _name(opening) if opening is not None and named else entity
    if not name:
        return References("", frozenset(), {})
    name_words = content_words(f"{name} {entity}")
    kinds = {noun.lower_ for kind in children(sentences[0].root, "attr") for noun in (kind, *kind.conjuncts)}
    heads = {opening.i} if opening is not None and named else set()
    replacements: dict[int, str] = {}
    pronoun = None  # The first one used decides: in a text about "he", "it" is something else.
    for verb in (verb for sentence in sentences for verb in (sentence.root, *sentence.root.conjuncts)):
        if (subject := subject_of(verb)) is None:
            continue
        opener = subject.left_edge
        if subject.lower_ in POSSESSIVE_OF and not _is_dummy(subject):
            pronoun = pronoun or subject.lower_
            if subject.lower_ == pronoun:
                heads.add(subject.i)
                replacements[subject.i] = name
        elif opener.lower_ in POSSESSIVE_OF.values():
            pronoun = pronoun or next(key for key, own in POSSESSIVE_OF.items() if own == opener.lower_)
            if opener.lower_ == POSSESSIVE_OF[pronoun]:
                replacements[opener.i] = f"{name}'s"
        elif subject.lower_ in kinds and [token.lower_ for token in subject.subtree][:-1] == ["the"]:
            heads.add(subject.i)
            replacements |= {opener.i: "", subject.i: name}
        elif subject.pos_ == "PROPN" and content_words(_name(subject)) <= name_words:
            heads.add(subject.i)
    return References(name, frozenset(heads), replacements)


def _name(subject: "Token") -> str:
    """The subject up to its first aside: "Valencia" from "Valencia, officially València,"."""
    doc, end = subject.doc, subject.right_edge.i + 1
    for child in subject.rights:
        if child.text in {",", ";", "—", "–"} or child.dep_ in {"acl", "relcl", "appos"}:
            end = child.left_edge.i
            break
    start = subject.left_edge.i
    end = next((token.i for token in doc[subject.i : end] if token.text == ","), end)
    return doc[start : max(end, subject.i + 1)].text.strip()


def _is_name(subject: "Token", entity: str) -> bool:
    """A pronoun is no name. Where the entity is known, another name counts only if it is being defined."""
    if subject.left_edge.pos_ == "PRON":
        return False
    is_defined = bool(children(subject.head, "attr"))
    return not entity or is_defined or bool(content_words(entity) & content_words(_name(subject)))


def _is_dummy(pronoun: "Token") -> bool:
    """The "it" of "it is said that ..." stands for the clause."""
    clauses = children(pronoun.head, "ccomp")
    return pronoun.lower_ == "it" and any(children(clause, "mark") for clause in clauses)
