"""From a question and a description to distinct, ranked rewrites, with any model trained on `firs`."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator

from qurious.facts.batches import Generate, Hypotheses, batched, generate_for
from qurious.facts.descriptions import Describer, describe
from qurious.facts.extraction import Fact, extract
from qurious.facts.rewrites import added_words, fault, gives_away
from qurious.facts.words import content_words, words
from qurious.specs.base import Record

HYPOTHESES_PER_FACT = 4
# Stricter than for people's rewrites: "Kimmel" gives away "Jimmy Kimmel".
TELLING_SHARE_OF_ANSWER = 0.5

Prompt = tuple[Record, Fact]


def variations(
    generate: Generate,
    records: Iterable[Record],
    *,
    count: int,
    describer: Describer | None = None,
    tally: Counter[str] | None = None,
) -> Iterator[list[Record]]:
    """For each record, in order, up to `count` variations as `firs` records with a `score`, best first.

    `tally` counts the records that get none, and the rewrites that are dropped, by cause.
    """
    tally = Counter() if tally is None else tally
    for batch in batched(describe(records, describer, tally)):
        facts = iter(extract([record for described in batch for record in described]))
        prompts = [
            [(record, fact) for record in described for fact in next(facts) if _is_news(fact, record)]
            for described in batch
        ]
        requests = [[_request(*prompt) for prompt in group] for group in prompts]
        replies = generate_for(generate, requests, HYPOTHESES_PER_FACT)
        for described, group, hypotheses in zip(batch, prompts, replies, strict=True):
            ranked = _ranked(group, hypotheses, tally)
            if described and not ranked:
                tally["no variation" if group else "no usable fact"] += 1
            yield ranked[:count]


def _is_news(fact: Fact, record: Record) -> bool:
    return bool(content_words(fact.detail) - content_words(record["question"]))


def _request(record: Record, fact: Fact) -> Record:
    known = {field: record[field] for field in ("answer", "entity") if record.get(field)}
    return {"question": record["question"], "fact": fact.text} | known


def _ranked(prompts: list[Prompt], replies: list[Hypotheses], tally: Counter[str]) -> list[Record]:
    """Two rewrites that take the same words from the description are one variation: the likelier stays."""
    scored = [
        (score, rewrite, prompt)
        for prompt, hypotheses in zip(prompts, replies, strict=True)
        for rewrite, score in hypotheses
    ]
    distinct: dict[frozenset[str], Record] = {}
    for score, rewrite, (record, fact) in sorted(scored, key=lambda hypothesis: -hypothesis[0]):
        added = added_words(rewrite, record["question"], record["description"])
        if reason := _fault(rewrite, record, fact) or (added in distinct and "repeats another"):
            tally[f"rewrite {reason}"] += 1
        else:
            distinct[added] = _request(record, fact) | {"rewrite": rewrite, "score": score}
    return list(distinct.values())


def _fault(rewrite: str, record: Record, fact: Fact) -> str | None:
    question, answer = record["question"], record.get("answer") or ""
    if reason := fault(rewrite, record):
        return reason
    if not added_words(rewrite, question, fact.text):
        return "adds nothing from the description"
    secrets = [answer, fact.name] if _is_the_answer(record, fact.name) else [answer]
    if any(gives_away(secret, question, rewrite, share=TELLING_SHARE_OF_ANSWER) for secret in secrets):
        return "gives away the answer"
    # A decoder that loops says a word more often than its inputs do, or twice in a row.
    said, given = words(rewrite), words(f"{question} {fact.text}")
    surplus = Counter(said) - Counter(given)
    loops = any(said.count(word) > 1 for word in content_words(rewrite) & surplus.keys())
    return "stutters" if loops or _doubled(said) - _doubled(given) else None


def _is_the_answer(record: Record, name: str) -> bool:
    """If so, the description's name for it ("International Business Machines") tells as much as "IBM"."""
    answer = content_words(record.get("answer") or "") - content_words(record["question"])
    initials = "".join(word[0] for word in name.split() if word[0].isupper()).casefold()
    aliases = content_words(f"{name} {record.get('entity') or ''}")
    return any(word in aliases or (len(word) > 1 and initials.startswith(word)) for word in answer)


def _doubled(text: list[str]) -> set[str]:
    return {word for word, following in itertools.pairwise(text) if word == following}
