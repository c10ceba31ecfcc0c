"""Chooses an entity's description among search results, by type and by likeness to the passage."""

import dataclasses
from collections import Counter
from collections.abc import Iterable, Iterator

from qurious.facts.batches import batched
from qurious.facts.candidates import candidates
from qurious.facts.entity_types import agree
from qurious.facts.sources import Result, Source
from qurious.facts.words import contains, cosine, name_key
from qurious.specs.base import Record

MIN_SIMILARITY = 0.1


@dataclasses.dataclass(frozen=True)
class Describer:
    source: Source
    min_similarity: float = MIN_SIMILARITY

    def choose(self, candidate: Record) -> Result | None:
        name, label = candidate["entity"], candidate.get("entity_type") or ""
        results = [result for result in self.source(name) if agree(label, result.types)]
        if passage := candidate.get("context"):
            best = max(results, key=lambda result: cosine(result.description, passage), default=None)
            return best if best and cosine(best.description, passage) >= self.min_similarity else None
        # A question is too short for a threshold. The name decides, and the question parts namesakes.
        namesakes = [result for result in results if name_key(name) in map(name_key, result.names)]
        if namesakes:
            topic = f"{candidate['question']} {candidate.get('answer') or ''}".replace(name, "")
            return max(namesakes, key=lambda result: cosine(result.description, topic) > 0)
        mentions = (result for result in results if contains(f"{result.names} {result.description}", name))
        return next(mentions, None)


def describe(records: Iterable[Record], describer: Describer | None, tally: Counter[str]) -> Iterator[list[Record]]:
    """For each record, a copy for each entity that has a description; or itself, if it came with one."""
    for batch in batched(records):
        bare = [record for record in batch if not record.get("description")]
        entities = iter(candidates(bare) if describer else ())
        for record in batch:
            if record.get("description"):
                yield [record]
            elif describer is None:
                tally["no description"] += 1
                yield []
            else:
                yield _look_up(next(entities), describer, tally)


def _look_up(entities: list[Record], describer: Describer, tally: Counter[str]) -> list[Record]:
    described = []
    for candidate in entities:
        if result := describer.choose(candidate):
            credit = {"description_url": result.url} if result.url else {}
            described.append(candidate | {"description": result.description} | credit)
    if not described:
        tally["no description" if entities else "no entity"] += 1
    return described
