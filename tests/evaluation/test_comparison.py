import json
import random

import numpy as np
import pytest
from scipy import stats

from qurious.evaluation.comparison import compare, mean_interval, table
from qurious.evaluation.protocols import PROTOCOLS


def score(predictions, references):
    return PROTOCOLS["squad"].score(predictions, references, meteor=False)


def corpus(*accuracies, count=200):
    """Rows of a reference, then for each system a copy of it with a share of its words spoilt."""
    chance = random.Random(0)
    references = [[str(chance.randrange(1000)) for _ in range(8)] for _ in range(count)]
    return [
        [" ".join(word if chance.random() < share else "x" for word in words) for share in (1, *accuracies)]
        for words in references
    ]


def rows_of(examples):
    references, *systems = zip(*examples, strict=True)
    return compare({f"system{n}": score(texts, references) for n, texts in enumerate(systems)})


def test_intervals_and_p_values_agree_with_scipy():
    examples = corpus(0.6, 0.62)
    first, second = rows_of(examples)
    a, b = np.array([[score([text], [row[0]]).values["rougeL"] for text in row[1:]] for row in examples]).T
    interval = stats.bootstrap([a], np.mean, method="percentile", rng=0).confidence_interval
    assert first["intervals"]["rougeL"] == pytest.approx(list(interval), abs=0.3)
    test = stats.permutation_test([a - b], np.mean, permutation_type="samples", rng=0)
    assert 0.05 < second["p_values"]["rougeL"] == pytest.approx(test.pvalue, abs=0.05)


@pytest.mark.parametrize("accuracies", [(0.7, 0.6), (0.9, 0.7, 0.5, 0.6, 0.6, 0.6)])
def test_the_interval_of_a_gap_covers_both_the_examples_and_the_seeds(accuracies):
    examples, seeds, chance = corpus(*accuracies), len(accuracies) // 2, np.random.default_rng(1)
    references, *texts = zip(*examples, strict=True)
    systems = [score(each, references) for each in texts]
    values = np.array([[score([text], [row[0]]).values["rougeL"] for text in row[1:]] for row in examples])
    gaps = values[:, :seeds] - values[:, seeds:]
    means = [chance.choice(chance.choice(gaps, len(gaps)), seeds, axis=1).mean() for _ in range(4000)]
    low, high = np.percentile(means, [2.5, 97.5])
    found = mean_interval("rougeL", systems[:seeds], less=systems[seeds:])
    assert found == pytest.approx((low, high), abs=0.05 * (high - low))


def test_nothing_depends_on_the_order_of_examples_or_on_the_other_systems():
    examples = corpus(0.6, 0.65)
    rows = rows_of(examples)
    assert rows == json.loads(json.dumps(rows_of(examples[::-1])))
    assert rows[1]["intervals"] == rows_of([[row[0], row[2]] for row in examples])[0]["intervals"]


def test_a_better_system_is_significant_and_an_equal_one_is_not():
    first, better, same = rows_of([[*row, row[1]] for row in corpus(0.5, 0.8)])
    assert "p_values" not in first
    assert max(better["p_values"].values()) < 0.002
    assert set(same["p_values"].values()) == {1}
    assert all(low < first[key] < high for key, (low, high) in first["intervals"].items())


def test_systems_scored_on_other_references_are_not_paired(capsys):
    rows = compare({"one": score(["a"], ["a"]), "other": score(["a"], ["b"])})
    assert rows[1]["p_values"] == {}
    assert "no paired test" in capsys.readouterr().err


def test_the_table_shows_steps_intervals_stars_and_the_signature():
    first, better = rows_of(corpus(0.5, 0.8))
    text = table([{**first, "step": 500}, better])
    header, line, interval, starred, *_ = text.splitlines()
    assert header.split()[:3] == ["system", "step", "BLEU-1"]
    assert line.split()[:3] == ["system0", "500", f"{first['bleu1']:.2f}"]
    assert interval.split()[0] == "{:.1f}-{:.1f}".format(*first["intervals"]["bleu1"])
    assert starred.split()[1] == f"*{better['bleu1']:.2f}"
    assert text.count(first["signature"]) == 1


def test_the_table_shows_a_users_own_metrics():
    assert table([{"system": "run", "accuracy": 75.0, "count": 4}]).split() == [
        "system",
        "accuracy",
        "run",
        "75.00",
    ]
