import functools
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from qurious.data.formatting import SubwordFormatter
from qurious.data.subwords import Subwords
from qurious.models.pretrained import fetch
from qurious.specs import SPECS


@functools.cache
def roberta():
    return Subwords.pretrained(fetch("FacebookAI/roberta-base", weights=False))


def formatted(record, inputs=64, labelled=False):
    tally = Counter()
    formatter = SubwordFormatter(roberta(), SPECS["squad"], {"inputs": inputs, "targets": 8}, labelled)
    return formatter.encode([record], tally)[0], +tally


def test_an_answer_at_token_2000_stays_in_the_window():
    example, tally = formatted({"context": "before " * 2000 + "1849" + " after" * 2000, "answer": "1849"})
    text = roberta().decode(example["inputs"])
    assert len(example["inputs"]) == 64
    assert "before « 1849 » after" in text
    assert abs(text.count("before") - text.count("after")) <= 1
    assert tally == {"input cut": 1}


@pytest.mark.parametrize(
    ("answer", "start", "marked"),
    [
        ("Rome", 26, "Romeo left Rome, and then « Rome » fell."),
        ("Rome", None, "Romeo left « Rome » , and then Rome fell."),
        ("then\u00a0Rome", None, "Romeo left Rome, and « then Rome » fell."),
        ("rome", None, "Romeo left « Rome » , and then Rome fell."),
    ],
)
def test_the_right_occurrence_is_marked(answer, start, marked):
    example, _ = formatted({"context": "Romeo left Rome, and then Rome fell.", "answer": answer, "answer_start": start})
    assert roberta().decode(example["inputs"]).endswith(marked)


def test_an_absent_answer_and_a_long_target_are_counted():
    example, tally = formatted({"context": "It fell.", "answer": "Rome", "question": "why " * 20})
    assert tally == {"answer not in its passage": 1, "target cut": 1}
    assert list(example["inputs"]) == [0, *roberta().encode("Rome"), 2, *roberta().encode("It fell."), 2]
    assert (len(example["targets"]), example["targets"][-1]) == (8, 2)


@given(sizes=st.tuples(*[st.integers(0, 80)] * 3), limit=st.integers(4, 100), labelled=st.booleans())
def test_no_input_passes_its_limit_and_every_cut_is_counted(sizes, limit, labelled):
    answer = "x " * sizes[1] + "y"
    record = {"context": f"{'a ' * sizes[0]}{answer}{' b' * sizes[2]}", "answer": answer}
    (example, tally), (whole, _) = formatted(record, limit, labelled), formatted(record, 1000, labelled)
    assert len(example["inputs"]) <= limit
    assert example["inputs"][-1] == roberta().end
    assert tally["input cut"] == (len(example["inputs"]) < len(whole["inputs"]))
