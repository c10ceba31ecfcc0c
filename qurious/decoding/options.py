"""How to decode. It imports no JAX, so that the command line can read it."""

import dataclasses
from typing import Annotated

from msgspec import Meta


@dataclasses.dataclass(frozen=True)
class Search:
    """Beam search; one beam is greedy search. Any of `top_k`, `top_p` or `temperature` samples instead."""

    beams: Annotated[int, Meta(ge=1, le=256)] = 4
    n_best: Annotated[int, Meta(ge=1, le=256)] = 1
    length_penalty: Annotated[float, Meta(ge=0, le=10)] = 0.6  # scores are divided by ((5 + n) / 6) ** this
    min_length: Annotated[int, Meta(ge=0, le=4096)] = 1
    max_length: Annotated[int, Meta(ge=1, le=4096)] | None = None  # the task's target length
    no_repeat_ngram: Annotated[int, Meta(ge=0, le=64)] = 0
    top_k: Annotated[int, Meta(ge=1)] | None = None
    top_p: Annotated[float, Meta(gt=0, le=1)] | None = None
    temperature: Annotated[float, Meta(gt=0, le=1000)] | None = None
    seed: Annotated[int, Meta(ge=0, lt=2**31)] = 0

    @property
    def sampling(self) -> bool:
        return any(value is not None for value in (self.top_k, self.top_p, self.temperature))

    @property
    def width(self) -> int:
        """Live hypotheses for each example."""
        return self.n_best if self.sampling else max(self.beams, self.n_best)
