"""The paper's Tables 3 and 4: how many rewrites there are, how alike they are, and what they add."""

import itertools
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from qurious.console import progress
from qurious.data import english
from qurious.facts.words import content_words, jaccard, stop_words
from qurious.specs.base import Record

if TYPE_CHECKING:
    from spacy.tokens import Doc

UNINFORMATIVE_RELATIONS = {"det", "poss", "prep"}
PARTS_OF_SPEECH = {
    "nouns": {"NOUN", "PROPN"},
    "adpositions_adjectives_determiners": {"ADP", "ADJ", "DET"},
    "verbs_adverbs": {"VERB", "AUX", "ADV"},
}
Edge = tuple[str, str, str]  # Dependent, head, relation.
Tree = tuple[list[Edge], int]  # The informative edges, and the number of words.


def tree(doc: "Doc") -> Tree:
    tokens = [token for token in doc if not (token.is_punct or token.is_space or token.dep_ == "punct")]
    edges = [(token.lower_, token.head.lower_, token.dep_) for token in tokens]
    return [edge for edge in edges if edge[2] not in UNINFORMATIVE_RELATIONS], len(tokens)


def sbak(first: Tree, second: Tree) -> float:
    """The simple approximate bigram kernel of Özateş et al. (2016)."""
    matches = sum(((a[0] == b[0]) + (a[1] == b[1])) * (1 if a[2] == b[2] else 0.5) for a in first[0] for b in second[0])
    return matches / (first[1] + second[1] or 1)


# How each measure sees a sentence, and compares two. The published Jaccard fits words cut at spaces,
# where "Spain?" is not "Spain"; `jaccard_words` is the same measure without that artefact.
MEASURES: dict[str, tuple[Callable[["Doc"], Any], Callable[[Any, Any], float]]] = {
    "sbak": (tree, sbak),
    "jaccard": (lambda doc: set(doc.text.lower().split()) - stop_words(), jaccard),
    "jaccard_words": (lambda doc: content_words(doc.text), jaccard),
}


def analyze(examples: Iterable[tuple[str, Record]]) -> dict[str, Any]:
    """From (split, record) pairs. A similarity is averaged within each question, then over questions."""
    groups: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for split, record in examples:
        about = record.get("answer") or "", record.get("description") or ""
        groups[split, record["question"], *about].append(record["rewrite"])
    texts = (text for key, rewrites in groups.items() for text in (key[1], *rewrites))
    docs = english.parse(texts, needs=["dependencies"])
    means: dict[str, list[float]] = {f"{name}_{to}": [] for name in MEASURES for to in ("question", "among")}
    added: Counter[str] = Counter()
    for rewrites in progress("Analysing", iterable=groups.values(), unit=" questions"):
        question, *variations = itertools.islice(docs, 1 + len(rewrites))
        for name, (view, measure) in MEASURES.items():
            base, views = view(question), [view(doc) for doc in variations]
            means[f"{name}_question"].append(statistics.fmean(measure(base, other) for other in views))
            if len(views) > 1:
                pairs = itertools.combinations(views, 2)
                means[f"{name}_among"].append(statistics.fmean(itertools.starmap(measure, pairs)))
        known = {token.lower_ for token in question}
        added.update(token.pos_ for doc in variations for token in doc if token.lower_ not in known)

    report: dict[str, Any] = _sizes(list(groups.values()))
    splits = dict.fromkeys(key[0] for key in groups)
    report["splits"] = {split: _sizes([groups[key] for key in groups if key[0] == split]) for split in splits}
    for name, values in means.items():
        report[name] = statistics.fmean(values) if values else None
        report[f"{name}_std"] = statistics.pstdev(values) if values else None
    return report | {"added_words": _shares(added)}


def _sizes(groups: list[list[str]]) -> dict[str, float]:
    rewrites = sum(map(len, groups))
    return {"questions": len(groups), "rewrites": rewrites, "average": rewrites / (len(groups) or 1)}


def _shares(added: Counter[str]) -> dict[str, float]:
    """In percent. Punctuation is among the others, as the paper's 21% shows that it was there."""
    total = added.total() - added["SPACE"]
    counts = {name: sum(added[tag] for tag in tags) for name, tags in PARTS_OF_SPEECH.items()}
    counts["other"] = total - sum(counts.values())
    return {name: 100 * count / (total or 1) for name, count in counts.items()}


def tables(report: dict[str, Any]) -> str:
    def spread(name: str) -> str:
        return "-" if report[name] is None else f"{report[name]:.4f} ± {report[f'{name}_std']:.4f}"

    lines = [f"{'Split':<14}{'Questions':>10}{'Rewrites':>10}{'Average':>10}"]
    for split, size in (report["splits"] | {"total": report}).items():
        lines.append(f"{split:<14}{size['questions']:>10}{size['rewrites']:>10}{size['average']:>10.2f}")
    lines += ["", f"{'Similarity':<14}{'Among rewrites':>19}{'With the question':>19}"]
    lines += [f"{name:<14}{spread(f'{name}_among'):>19}{spread(f'{name}_question'):>19}" for name in MEASURES]
    lines += ["", "Added words"]
    lines += [f"{name.replace('_', ', '):<38}{share:>6.1f}%" for name, share in report["added_words"].items()]
    return "\n".join(lines)
