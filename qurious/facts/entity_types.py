"""Whether a search result is the kind of thing that the tagger saw."""

import re
from collections.abc import Iterable

from qurious.facts.words import words

# spaCy's tangible labels, and the families of results that each may name. A university is tagged now as
# an organisation, now as a place; a state or a people is often described as either.
TANGIBLE = {
    "PERSON": {"person"},
    "NORP": {"organization", "place"},
    "FAC": {"place", "organization"},
    "ORG": {"organization"},
    "GPE": {"place"},
    "LOC": {"place"},
    "PRODUCT": {"product", "work"},
    "EVENT": {"event"},
    "WORK_OF_ART": {"work"},
    "LANGUAGE": set(),
}
# Each family's schema.org types, spaCy labels, and the nouns that encyclopedias define its members with.
FAMILIES = {
    "person": "person human actor actress artist author composer emperor footballer inventor king musician "
    "painter philosopher physicist player poet politician queen scientist singer statesman writer",
    "organization": "organization organisation org corporation educationalorganization sportsteam musicgroup "
    "agency band bank club college company conglomerate league manufacturer party team university",
    "place": "place gpe loc fac administrativearea airport bridge building capital city continent country "
    "county island lake mountain municipality province region river sea town village",
    "event": "event battle championship conflict festival revolution tournament war",
    "work": "creativework work_of_art movieseries musicalbum musicrecording tvseries videogame "
    "album book film movie novel opera painting poem sitcom song",
    "product": "product productmodel aircraft car console smartphone software vehicle",
}
FAMILY_OF = {kind: family for family, kinds in FAMILIES.items() for kind in kinds.split()}
DEFINITION = re.compile(
    r" (?:is|was|are|were) (.*?)"
    r"(?: (?:of|in|on|at|to|by|for|from|with|about|near|between"
    r"|that|which|who|and|\w+ed [a-z]{2})\b|[,;.] |$)"
)


def defining_noun(description: str) -> list[str]:
    """Stands in for the types that Wikipedia and Wikidata's search do not give: "X is a big *city* in"."""
    definition = DEFINITION.search(description)
    return words(definition[1])[-1:] if definition else []


def agree(label: str, types: Iterable[str]) -> bool:
    """Only types of a known family can disagree, and only with a known label."""
    families = {FAMILY_OF[kind] for kind in map(str.lower, types) if kind in FAMILY_OF}
    return not families or label not in TANGIBLE or bool(families & TANGIBLE[label])
