"""A description's facts: its sentences, their propositions, and its noun phrases joined to the name."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from qurious.data import english
from qurious.errors import UserError
from qurious.facts.references import References, children, resolve, subject_of
from qurious.facts.words import content_words
from qurious.specs.base import Record

if TYPE_CHECKING:
    from spacy.tokens import Doc, Span, Token

MAX_CHARACTERS = 10_000
# In an encyclopedia's first sentence, brackets hold pronunciations and footnotes, which derail the parser.
ASIDE = re.compile(r" ?(?:\((?:[^()]|\([^()]*\))*\)|\[[^\[\]]*\])")
CLAUSES = {"relcl", "acl", "advcl", "ccomp", "parataxis"}
COMPLEMENTS = {"attr", "acomp", "dobj", "dative", "oprd", "prep", "agent", "xcomp", "advmod", "npadvmod"}


class Fact(NamedTuple):
    text: str  # "IBM is an American company"
    detail: str  # What it says beyond its subject: "is an American company"
    name: str  # What the description calls its entity: "IBM"


def extract(records: list[Record]) -> list[list[Fact]]:
    """The facts of each record's `description`. Its `entity`, if known, names what the text does not."""
    pairs = [(record.get("description") or "", record.get("entity") or "") for record in records]
    distinct = list(dict.fromkeys(pairs))
    docs = english.parse((_tidy(description) for description, _ in distinct), needs=["dependencies"])
    found = {pair: _facts(doc, entity=pair[1]) for pair, doc in zip(distinct, docs, strict=True)}
    return [found[pair] for pair in pairs]


def with_facts(records: list[Record]) -> list[Record]:
    found = zip(records, extract(records), strict=True)
    return [record | {"facts": [fact.text for fact in facts]} for record, facts in found]


def _tidy(description: str) -> str:
    if len(description) > MAX_CHARACTERS:
        raise UserError(
            f"the description that starts {description[:40]!r} has {len(description):,} characters; "
            f"cut it to a paragraph of at most {MAX_CHARACTERS:,}"
        )
    return ASIDE.sub("", " ".join(description.split())).strip()


def _facts(doc: "Doc", entity: str) -> list[Fact]:
    """Of facts that have the same content words, the first stays."""
    references = resolve(doc, entity)
    name, name_words = references.name, content_words(references.name)
    facts: dict[frozenset[str], Fact] = {}
    for sentence in doc.sents:
        for fact in _sentence_facts(sentence, references):
            if news := frozenset(content_words(fact.text) - name_words):
                facts.setdefault(news, fact)
    # A question often uses a short name, so the full one is news too.
    return [*facts.values(), Fact(name, name, name)] if facts and len(name_words) > 1 else [*facts.values()]


def _sentence_facts(sentence: "Span", references: References) -> Iterator[Fact]:
    name, write = references.name, references.write
    whole = write(sentence)
    if sentence.root.pos_ in {"VERB", "AUX"} or name in whole:
        yield Fact(whole, whole.replace(name, "", 1), name)
    else:  # A caption, such as "American technology company".
        yield Fact(f"{name} {whole}", whole, name)
    for verb in sentence:
        if verb.pos_ in {"VERB", "AUX"} and (subject := _subject(verb, references)):
            for predicate in map(write, _predicates(verb)):
                yield Fact(f"{subject} {predicate}", predicate, name)
    for chunk in sentence.noun_chunks:
        noun = chunk.root
        is_told = noun.dep_ in {"attr", "nsubj", "nsubjpass"} or _is_entity(noun, references, or_kind=True)
        # Later sentences stray from the entity, and people seldom take their common nouns.
        if not is_told and (noun.pos_ == "PROPN" or (noun.pos_ == "NOUN" and sentence.start == 0)):
            phrase = write(_with_prepositions(noun) if noun.pos_ == "PROPN" else _with_next_phrase(noun, "of"))
            yield Fact(f"{name} {phrase}".strip(), phrase, name)


def _subject(verb: "Token", references: References) -> str:
    """Who does what `verb` says, in words; "" if the clause cannot stand alone."""
    own = subject_of(verb)
    while own is None and verb.dep_ in {"conj", "advcl"}:
        verb = verb.head
        own = subject_of(verb)
    if verb.dep_ in {"relcl", "acl"} and (own is None or own.tag_ in {"WDT", "WP"}):
        noun = verb.head
        # In "a state in Eurasia that existed", the parser gives the clause to "Eurasia"; a name takes none.
        while noun.dep_ in {"pobj", "prep"} and verb.head.pos_ == "PROPN":
            noun = noun.head
        if _is_entity(noun, references, or_kind=True):
            return references.name
        return references.write(_core(verb.head))
    if own is None or verb.dep_ not in {"ROOT", "conj", "advcl"}:
        return ""
    if _is_entity(own, references):
        return references.name
    return "" if own.pos_ == "PRON" else references.write(_with_prepositions(own))


def _is_entity(noun: "Token", references: References, *, or_kind: bool = False) -> bool:
    """With `or_kind`, "company" counts in "IBM is a company"."""
    while or_kind and noun.dep_ == "conj":
        noun = noun.head
    if or_kind and noun.dep_ == "attr":
        noun = subject_of(noun.head) or noun
    return noun.i in references.heads


def _predicates(verb: "Token") -> Iterator[list["Token"]]:
    """The verb with its complements but no subordinate clause, then the parts of an "is a ..."."""
    complements = [child for child in verb.rights if child.dep_ in COMPLEMENTS]
    if not complements:
        return
    adverbs = [child for child in verb.lefts if child.dep_ == "advmod" and child.tag_ != "WRB"]
    group = [verb, *adverbs, *children(verb, "aux", "auxpass", "neg", "prt")]
    yield group + [token for complement in complements for token in _below(complement, CLAUSES)]
    for kind in children(verb, "attr"):
        for noun in (kind, *kind.conjuncts):
            yield group + _with_prepositions(noun)
            yield group + _with_next_phrase(noun)
            # "an American multinational technology company" is "an American company".
            for adjective in children(noun, "amod")[:1]:
                yield [*group, *children(noun, "det"), *_below(adjective, {"conj", "cc"}), noun]


def _below(head: "Token", without: set[str]) -> list["Token"]:
    """The subtree, less the branches whose relation is in `without`."""
    tokens = [head]
    for token in tokens:
        tokens.extend(child for child in token.children if child.dep_ not in without)
    return tokens


def _core(noun: "Token") -> list["Token"]:
    """The noun, the words before it and its number: "the third-largest city", "Apollo 11"."""
    lefts = (child for child in noun.lefts if child.dep_ != "punct" or child.tag_ == "HYPH")
    return [noun, *children(noun, "nummod"), *(token for child in lefts for token in child.subtree)]


def _with_next_phrase(noun: "Token", only: str | None = None) -> list["Token"]:
    """The core, with a preposition that follows at once and its object's core: "a city in Spain"."""
    tokens = _core(noun)
    for preposition in children(noun, "prep"):
        if preposition.i == noun.i + 1 and only in (None, preposition.lower_):
            for target in children(preposition, "pobj"):
                tokens += [preposition, *_core(target)]
    return tokens


def _with_prepositions(noun: "Token") -> list["Token"]:
    phrases = (child for child in noun.rights if child.dep_ in {"prep", "agent", "advmod"})
    return _core(noun) + [token for phrase in phrases for token in _below(phrase, CLAUSES)]
