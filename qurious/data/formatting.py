"""A record becomes tokens here, in training and in inference alike."""

import dataclasses
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np

from qurious.data.subwords import Subwords
from qurious.data.vocabulary import Vocabulary
from qurious.specs.base import Part, Record, Spec

Example = dict[str, np.ndarray]


class Formatter(Protocol):
    @property
    def vocabulary(self) -> Vocabulary: ...

    def encode(self, records: Sequence[Record], tally: Counter[str]) -> list[Example]:
        """Named integer arrays; `targets` is among them if the record has its target."""

    def decode(self, ids: Sequence[int], example: Example) -> str:
        """The text of ids that were generated for this example."""


@dataclasses.dataclass(frozen=True)
class SubwordFormatter:
    """Fields are joined by the end token, as in the paper, or for T5 led by their names, as it was trained."""

    vocabulary: Subwords
    spec: Spec
    lengths: Mapping[str, int]
    labelled: bool = False

    def encode(self, records: Sequence[Record], tally: Counter[str]) -> list[Example]:
        examples = [{"inputs": self._inputs(self.spec.parts(record, tally), tally)} for record in records]
        for record, example in zip(records, examples, strict=True):
            if text := record.get(self.spec.schema.target):
                ids, room = self.vocabulary.encode(text), self.lengths["targets"] - 1
                tally["target cut"] += len(ids) > room
                example["targets"] = np.concatenate([ids[:room], [self.vocabulary.end]], dtype=np.int32)
        return examples

    def decode(self, ids: Sequence[int], example: Example) -> str:
        return self.vocabulary.decode(ids)

    def _inputs(self, parts: Sequence[Part], tally: Counter[str]) -> np.ndarray:
        encode, end = self.vocabulary.encode, [self.vocabulary.end]
        pieces: list[Sequence[int] | np.ndarray] = [self.vocabulary.opening]
        room, cut = self.lengths["inputs"] - len(self.vocabulary.opening) - 1, False
        for index, part in enumerate(parts):
            labelled = self.labelled and bool(part.label)
            lead = encode(f"{part.label}:", continued=index > 0) if labelled else end * (index > 0)
            before = encode(part.before, continued=labelled)
            text = encode(part.text, continued=labelled or len(before) > 0)
            after = encode(part.after, continued=True)
            # The last field is the long one; each of the others may take half of what is left.
            share = max((room if index == len(parts) - 1 else room // 2) - len(lead), 0)
            spare = max(share - len(text), 0)
            left = min(len(before), max(spare // 2, spare - len(after)))
            cut |= len(before) + len(text) + len(after) > share
            window = [lead[:room], before[len(before) - left :], text[:share], after[: spare - left]]
            pieces += window
            room -= sum(map(len, window))
        tally["input cut"] += cut
        return np.concatenate([*pieces, end], dtype=np.int32, casting="unsafe")
