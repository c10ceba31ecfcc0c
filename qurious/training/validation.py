"""Measures a fixed sample of the split that picks checkpoints."""

import dataclasses

from qurious.data.sampler import subset
from qurious.errors import unknown
from qurious.evaluation.scoring import Scorer
from qurious.models.model import Weights
from qurious.runs.generator import Decoder
from qurious.training import setup, step
from qurious.training.feeding import Feeder


class Validator:
    def __init__(self, run: setup.Setup, feeder: Feeder, split: str) -> None:
        settings, self.split = run.settings, run.cache.splits[split]
        asked = settings.training.best_metric or "loss"
        self.feeder, self.metric = feeder, asked.removeprefix("-")
        self.sign = -1 if asked.startswith("-") or asked == "loss" else 1
        self.indices = subset(len(self.split), settings.training.validation_size, seed=0)
        self.stream = run.stream(setup.sampler(settings, self.split, self.indices))
        del self.stream.shapes[:-1]  # a few batches do not repay a second compilation
        self.loss = step.loss_step(run.model)
        self.decoder = None if self.metric == "loss" else Decoder(settings, run.vocabulary, settings.training.precision)
        # Greedy search ranks checkpoints much as beam search does, in a fraction of the time.
        self.search = dataclasses.replace(settings.search, beams=1, n_best=1, top_k=None, top_p=None, temperature=None)
        if self.decoder:
            self.scorer, wanted = Scorer(settings.data, run.cache.manifest), set(self.indices.tolist())
            self.records = [record for index, record in enumerate(self.split.records()) if index in wanted]
        if self.decoder and self.scorer.provider:
            # A seqio task's metrics tell their names only when they run, and a mistake should show before training.
            names = self.scorer.values(self.records, [record["targets"] for record in self.records])
            if self.metric not in names:
                raise unknown("BEST_METRIC", self.metric, ["loss", *names])

    def __call__(self, weights: Weights) -> dict[str, float]:
        sampler = self.stream.sampler
        total, targets = 0.0, 0
        for number in range(sampler.steps(epochs=1)):
            rows = sampler.rows(number)[: sampler.rows_per_epoch - number * sampler.batch_size]
            batch = self.stream.lay_out(rows, self.feeder.local_shards)
            total += float(self.loss(weights, self.feeder(batch)))
            targets += int(batch.lengths["targets"].sum())
        return {"loss": total / targets} | self._scores(weights)

    def goodness(self, scores: dict[str, float]) -> float:
        return self.sign * scores.get(self.metric, float("nan"))

    def _scores(self, weights: Weights) -> dict[str, float]:
        if self.decoder is None:
            return {}
        found = self.decoder(
            self.decoder.replicate(weights), [self.split[index] for index in self.indices], self.search
        )
        return self.scorer.values(self.records, [texts[0][0] for texts in found])
