"""A trained model, ready to turn records into text. `qurious.load` returns one."""

import dataclasses
import functools
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from qurious import families, hosts, runtime
from qurious.corpora.records import checked
from qurious.data.formatting import Example
from qurious.data.vocabulary import Vocabulary
from qurious.decoding.engine import Engine
from qurious.decoding.options import Search
from qurious.errors import UserError, unknown
from qurious.models.compute import Compute
from qurious.models.model import Weights
from qurious.runs.origins import Origin
from qurious.settings import Settings
from qurious.specs import SCHEMAS, spec
from qurious.specs.base import Record

Texts = list[tuple[str, float]]


class Decoder:
    """Decodes examples across all hosts. Each device works alone, on a whole copy of the weights."""

    def __init__(self, settings: Settings, vocabulary: Vocabulary, precision: str | None = None) -> None:
        self.settings, self.vocabulary, family = settings, vocabulary, families.family(settings)
        self.formatter = family.formatter(vocabulary)
        self.layout = family.layout(vocabulary)
        self.lengths = family.lengths
        self.model = family.model(Compute(precision or runtime.best_precision(), jax.default_backend()))
        self._engine = functools.cache(lambda search: Engine(self.model, self.layout, search, vocabulary))

    def replicate(self, weights: Weights) -> list[Weights]:
        """A copy for each local device, with the matrices already at the precision of their products."""
        precision = self.model.compute.precision
        sample: Any = next(iter(weights.values()))
        if precision != "float32" or not all(x.is_fully_replicated for x in weights.values()):
            weights = _gather(jax.NamedSharding(sample.sharding.mesh, jax.P()), precision)(weights)
        count = len(sample.addressable_shards)
        return [{name: x.addressable_data(index) for name, x in weights.items()} for index in range(count)]

    def __call__(
        self,
        replicas: Sequence[Weights],
        examples: Sequence[Example],
        search: Search,
        first: int = 0,
        finished: Callable[[int], object] = lambda count: None,
    ) -> list[Texts]:
        """Each example's best texts. `first` is the first one's place in the whole input."""
        engine = self._engine(dataclasses.replace(search, max_length=search.max_length or self.lengths["targets"]))
        count = hosts.count()

        def own_share() -> list[Texts]:
            places = range(hosts.index(), len(examples), count)
            own = [examples[place] for place in places]
            found = engine(replicas, own, [first + place for place in places], lambda done: finished(done * count))
            return [
                [(self.formatter.decode(ids, example), score) for ids, score in candidates]
                for example, candidates in zip(own, found, strict=True)
            ]

        shares = hosts.gather(own_share)
        return [[(text, score) for text, score in shares[i % count][i // count]] for i in range(len(examples))]


@functools.cache
def _gather(everywhere: jax.sharding.Sharding, precision: str) -> Callable[[Weights], Weights]:
    def cast(weights: Weights) -> Weights:
        return {name: x.astype(precision) if name.endswith(("kernel", ".words")) else x for name, x in weights.items()}

    return jax.jit(cast, out_shardings=everywhere)


class Generator:
    """
    >>> qurious.load("runs/squad").generate([{"context": "It was patented in 1849.", "answer": "1849"}])
    ['When was it patented?']
    """

    def __init__(self, origin: Origin, task: str | None = None) -> None:
        runtime.cache_compiled_programs()
        self.origin, self.settings = origin, origin.settings
        if task and task != self.settings.data.task:
            if task not in SCHEMAS and not self.settings.data.modules:
                raise unknown("task", task, SCHEMAS)
            # Lengths that were set for the run hold on: it may never have seen a later position.
            usual = families.family(self.settings).default_lengths() if task in SCHEMAS else {}
            lengths = dict(self.settings.data.lengths.items() - usual.items())
            self.settings = self.settings.updated({"data": {"task": task, "lengths": lengths, "cache_epochs": 1}})
        if not self.settings.data.task:
            raise UserError(f"{origin.name} does not say which task it was trained for; name one with --task")
        self.task, self.step = self.settings.data.task, origin.step
        self.schema = spec(self.task).schema
        self.decoder = Decoder(self.settings, origin.vocabulary)
        self.tally: Counter[str] = Counter()  # inputs that were cut, and the like

    @property
    def chunk(self) -> int:
        """Records in memory at once: enough to keep the slots full, few enough that a kill loses little."""
        return (1024 if jax.default_backend() == "cpu" else 8192) * jax.device_count()

    @functools.cached_property
    def replicas(self) -> list[Weights]:
        everywhere = Compute(mesh=Mesh(np.array(jax.devices()), ("data",)))
        return self.decoder.replicate(self.origin.weights(families.family(self.settings).model(everywhere), 0))

    def search(self, **options: Any) -> Search:
        """The run's own search, with some of `Search`'s fields changed."""
        for name in options.keys() - (known := {field.name for field in dataclasses.fields(Search)}):
            raise unknown("decoding option", name, known)
        settings = self.settings.updated({"search": options})
        families.family(settings)  # checks the length against the model's positions
        return settings.search

    def generate(self, records: Iterable[Mapping[str, Any]], **options: Any) -> list[str]:
        """The best text for each record, in order. `options` are fields of `Search`, such as `beams`."""
        return [texts[0][0] for texts in self.candidates(records, **options)]

    def candidates(self, records: Iterable[Mapping[str, Any]], *, first: int = 0, **options: Any) -> Iterator[Texts]:
        """Streams each record's `n_best` texts with their scores, best first."""
        if isinstance(records, str | Mapping):
            raise UserError(f"give a list of records, each with {' and '.join(self.schema.inputs)}")
        search, numbered = self.search(**options), enumerate(records, first + 1)
        while chunk := list(itertools.islice(numbered, self.chunk)):
            examples = self.encode([checked(self.schema, record, f"record {n}", False) for n, record in chunk])
            for texts in self.decoder(self.replicas, examples, search, first=chunk[0][0] - 1):
                # Two sequences of tokens can spell one text.
                yield (texts if search.sampling else sorted(dict(reversed(texts)).items(), key=lambda pair: -pair[1]))

    def encode(self, records: Sequence[Record]) -> list[Example]:
        inputs = [{name: value for name, value in record.items() if name != self.schema.target} for record in records]
        return self.decoder.formatter.encode(inputs, self.tally)
