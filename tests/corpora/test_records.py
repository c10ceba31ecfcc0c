import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from qurious.corpora.reading import read_inputs
from qurious.corpora.records import checked, fraction
from qurious.errors import UserError
from qurious.specs import SCHEMAS
from qurious.specs.base import Schema

SQUAD = SCHEMAS["squad"]


def test_fraction_is_uniform_and_salts_are_independent():
    keys = [f"question {n}" for n in range(4000)]
    low = [key for key in keys if fraction(key) < 0.5]
    assert len(low) == pytest.approx(2000, abs=100)
    assert sum(fraction(key, "held out") < 0.5 for key in low) == pytest.approx(1000, abs=100)


def test_fraction_never_changes():
    # Any other value would move users' records from one split to another.
    assert fraction("why is the sky blue?") == 0.0359096925925273


def test_a_record_is_normalised_and_keeps_its_other_fields():
    record = {"Context": "Built in 1849.", "ANSWER": 1849, "Answer Start": "9.0", "Id": 7}
    assert checked(SQUAD, record, "here", need_target=False) == {
        "context": "Built in 1849.",
        "answer": "1849",
        "answer_start": 9,
        "Id": 7,
    }


@pytest.mark.parametrize("answers", [{"text": ["b", "a"], "answer_start": [4, 0]}, [{"text": "b", "answer_start": 4}]])
def test_the_first_of_several_answers_is_taken(answers):
    record = checked(SQUAD, {"context": "a b b", "answers": answers}, "here", need_target=False)
    assert (record["answer"], record["answer_start"]) == ("b", 4)


@given(st.text("ab ", min_size=1, max_size=30), st.text("ab", min_size=1, max_size=3), st.integers(0, 40))
def test_answer_start_moves_to_the_nearest_occurrence(context, answer, stated):
    context += "."
    starts = [start for start in range(len(context)) if context.startswith(answer, start)]
    record = checked(SQUAD, {"context": context, "answer": f"{answer} ", "answer_start": stated}, "here", False)
    assert record["answer"] == answer
    assert record.get("answer_start") == min(starts, key=lambda start: abs(start - stated), default=None)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"context": " "}, "'context' is empty"),
        ({"answer": None}, "'answer' is empty"),
        ({"answer": float("nan")}, "'answer' is empty"),
        ({"question": ["Why?"]}, "'question' must be text"),
        ({"answer_start": "first"}, "'answer_start' must be a whole number"),
        ({"answer_start": 1.5}, "'answer_start' must be a whole number"),
        ({"context": "a" * 1_000_001}, "'context' is over the limit"),
        ({"context": "a \ud83d"}, "half a Unicode character"),
    ],
)
def test_a_bad_field_is_named_with_its_place(change, message):
    with pytest.raises(UserError, match=f"^record 3: .*{message}"):
        checked(SQUAD, {"context": "a", "answer": "a", "question": "Why?"} | change, "record 3", True)


def test_inputs_keep_their_order_and_every_field(write):
    records = [{"id": n, "answer": "Oui, c'est la même chose.", "tags": ["x"]} for n in (2, 1, 2)]
    assert list(read_inputs(SCHEMAS["community_qa"], "community_qa", write("in.jsonl", records))) == records


def test_inputs_stream_from_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO('{"text": "One."}\n\n{"text": ""}\n'))
    inputs = read_inputs(SCHEMAS["xsum"], "xsum", "-", columns={"document": "text"})
    assert next(inputs) == {"text": "One.", "document": "One."}
    with pytest.raises(UserError, match="standard input:3: the field 'document' is empty"):
        next(inputs)


def test_inputs_are_never_dropped_but_the_schema_may_ask_for_less(write):
    question = {"id": "q1", "question": "Who?", "answers": [], "is_impossible": True}
    path = write("dev.json", json.dumps({"data": [{"paragraphs": [{"context": "Text.", "qas": [question]}]}]}))
    with pytest.raises(UserError, match=r"dev\.json:1, question q1: .*unanswerable"):
        list(read_inputs(SQUAD, "squad", path))
    assert list(read_inputs(Schema(("context",), ("answer",), "question"), "squad", path)) == [
        {"context": "Text.", **question}
    ]
