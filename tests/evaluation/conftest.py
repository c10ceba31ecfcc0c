import json

import pytest

from qurious.evaluation.comparison import compare
from qurious.evaluation.protocols import PROTOCOLS


@pytest.fixture
def write_lines(tmp_path):
    def write(name, lines):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(f"{line if isinstance(line, str) else json.dumps(line)}\n" for line in lines))
        return path

    return write


@pytest.fixture
def records():
    return [
        {
            "context": f"Mills grind grain. Mill {n} opened in {1800 + n}.",
            "answer": str(1800 + n),
            "question": f"When did mill {n} open?",
        }
        for n in range(40)
    ]


@pytest.fixture
def make_run(tmp_path, write_lines):
    """Writes a run directory as `train` and `eval` leave it. `predict` maps a record to a prediction."""

    def make(name, records=(), predict=None, metrics=()):
        write_lines(f"{name}/run.json", [{"format": 1, "settings": {"data": {"task": "squad"}}}])
        write_lines(f"{name}/metrics.jsonl", metrics)
        if records:
            squad, references = PROTOCOLS["squad"], [record["question"] for record in records]
            row, baseline = compare(
                {
                    system: squad.score(list(map(function, records)), references, meteor=False)
                    for system, function in [(name, predict), squad.baseline]
                }
            )
            line = {"step": 100, "split": "validation", "predictions": "squad-000100.jsonl", **row}
            write_lines(f"{name}/inference_eval/squad-metrics.jsonl", [{**line, "baseline": baseline}])
            outputs = [{"inputs": one, "target": one["question"], "prediction": predict(one)} for one in records]
            write_lines(f"{name}/inference_eval/squad-000100.jsonl", outputs)
        return tmp_path / name

    return make
