"""Scores predictions for records: by a built-in task's protocol, or by a seqio task's own metrics."""

from collections.abc import Mapping, Sequence
from typing import Any

from qurious.evaluation.comparison import compare
from qurious.evaluation.protocols import PROTOCOLS, Protocol
from qurious.runs import user_tasks
from qurious.settings import Data
from qurious.specs import TEXT_TO_TEXT, spec
from qurious.specs.base import Record

# For a seqio task that has no metric of its own.
TEXT = Protocol("text", TEXT_TO_TEXT.baseline)
_ROW_FIELDS = ("system", "signature", "count", "task", "split", "step", "baseline", "search", "predictions", "loss")


class Scorer:
    def __init__(self, data: Data, manifest: Mapping[str, Any] | None = None) -> None:
        self.task, self.schema = data.task, spec(data.task).schema
        self.protocol = PROTOCOLS.get(data.task, TEXT)
        self.provider = None if data.task in PROTOCOLS else user_tasks.provider(data, manifest)

    def values(self, records: Sequence[Record], texts: Sequence[str]) -> dict[str, float]:
        """For a mixture, `<task>/<metric>` of each task, and `<metric>` as their mean."""
        by_task: dict[str, list[int]] = {}
        for index, record in enumerate(records):
            by_task.setdefault(record["task"] if self.provider else self.task, []).append(index)
        found = {
            task: self._values(task, [records[i] for i in indices], [texts[i] for i in indices])
            for task, indices in by_task.items()
        }
        if found.keys() == {self.task}:
            return found[self.task]
        each = {f"{task}/{key}": value for task, values in found.items() for key, value in values.items()}
        shared = {
            key: [one[key] for one in found.values() if key in one] for values in found.values() for key in values
        }
        return {key: sum(values) / len(values) for key, values in shared.items()} | each

    def rows(
        self,
        task: str,
        records: Sequence[Record],
        outputs: Mapping[str, Sequence[str]],
        pooled: bool,
        meteor: bool | None,
    ) -> list[dict[str, Any]]:
        """A row for each system, and then one for the protocol's baseline, if a protocol scores them."""
        if self._has_own_metrics(task):
            signed = {"signature": f"{task}|metrics:seqio", "count": len(records)}
            return [{"system": name, **self._values(task, records, texts), **signed} for name, texts in outputs.items()]
        protocol, references = self.protocol, [record[self.schema.target] for record in records]
        systems = {**outputs, f"baseline: {protocol.baseline.name}": list(map(protocol.baseline.predict, records))}
        sources = [record[self.schema.inputs[0]] for record in records] if pooled else None
        return compare(
            {name: protocol.score(texts, references, sources=sources, meteor=meteor) for name, texts in systems.items()}
        )

    def _has_own_metrics(self, task: str) -> bool:
        return self.provider is not None and self.provider.has_metrics(task)

    def _values(self, task: str, records: Sequence[Record], texts: Sequence[str]) -> dict[str, float]:
        if self.provider and self._has_own_metrics(task):
            values = self.provider.score(task, records, texts)
            return {f"metric_{key}" if key in _ROW_FIELDS else key: value for key, value in values.items()}
        return self.protocol.score(texts, [record[self.schema.target] for record in records], meteor=False).values
