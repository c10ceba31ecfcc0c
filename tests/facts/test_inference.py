"""Variations and question-answer pairs, with scripted functions in the model's place."""

import argparse
import itertools
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from qurious.facts.lookup import add_lookup_arguments, describer_from
from qurious.facts.questions import WINDOW_CHARACTERS, questions, windows
from qurious.facts.variations import variations

PASSAGE = "Ada Quill built a lighthouse in Norway in 1871. Sailors praised the bright lamp."


def saying(*texts):
    return lambda records, n: ([(text, -rank) for rank, text in enumerate(texts)] for _ in records)


def appending(records, n):
    return ([(f"{record['question']} {record['fact']}", -len(record["fact"]))] for record in records)


def asking(records, n):
    for record in records:
        assert record["context"][record["answer_start"] :].startswith(record["answer"])
        assert len(record["context"]) <= WINDOW_CHARACTERS
        code = record["answer"].encode().hex()
        yield [(f"Is it {record['answer']}?", 0.0), (f"What is x{code}?", -1.0), (f"Why x{code}?", -2.0)]


def test_variations_are_distinct_ranked_and_keep_the_answer_secret(zorblat):
    generate = saying(
        "Where is Zorblat based?",
        "Where is the Danish company Zorblat based?",
        "Where is Zorblat, a Danish company, based?",
        "Where is Zorblat of Aarhus based?",
        "Where is the shipping shipping Zorblat based?",
        "Where is the famous Zorblat based?",
        "Where is the multinational Zorblat based?",
    )
    record = {"question": "Where is Zorblat based?", "answer": "Aarhus", "description": zorblat}
    tally = Counter()
    [found] = variations(generate, [record], count=5, tally=tally)
    assert [(variation["rewrite"], variation["score"]) for variation in found] == [
        ("Where is the Danish company Zorblat based?", -1),
        ("Where is the multinational Zorblat based?", -6),
    ]
    assert found[0].keys() == {"question", "fact", "answer", "rewrite", "score"}
    assert "multinational" in found[1]["fact"]
    assert tally["rewrite gives away the answer"]
    assert tally["rewrite stutters"]
    assert list(variations(generate, [record], count=1)) == [found[:1]]


@pytest.mark.parametrize("answer", ["ZEW", "Zorblat"])
def test_another_name_of_the_answer_gives_it_away(zorblat, answer):
    generate = saying("Which Engine Works built it?", "Which Danish company built it?")
    record = {"question": "Which firm built it?", "answer": answer, "description": zorblat}
    [found] = variations(generate, [record], count=5)
    assert [variation["rewrite"] for variation in found] == ["Which Danish company built it?"]


def test_variations_look_up_what_is_missing_and_feed_back_as_data(qurious, jsonl, zorblat):
    parser = argparse.ArgumentParser()
    add_lookup_arguments(parser)
    assert describer_from(parser.parse_args([])) is None
    table = jsonl({"entity": "France", "description": "France is a country in Europe."}, name="table.jsonl")
    records = [
        {"question": "Why is it so?"},
        {"question": "Who led France?"},
        {"question": "Who led Spain?"},
        {"question": "Who led it?", "description": "?"},
        {"question": "Who led Zorblat?", "description": zorblat},
    ]
    tally, describer = Counter(), describer_from(parser.parse_args(["--entities", str(table)]))
    found = list(variations(appending, records, count=2, describer=describer, tally=tally))
    assert list(map(len, found)) == [0, 2, 0, 0, 2]
    assert found[1][0]["entity"] == "France"
    assert [tally[outcome] for outcome in ("no entity", "no description", "no usable fact")] == [1, 1, 1]
    assert len(qurious("read", "firs", jsonl(*found[1], *found[4])).lines) == 4


def test_both_stream_and_give_the_model_many_records_at_once():
    sizes = []

    def generate(records, n):
        sizes.append(len(records))
        return saying("What is it?")(records, n)

    endless = itertools.repeat({"question": "Who?", "description": "Acme is big.", "context": "In Rome."})
    assert next(variations(generate, endless, count=1)) == []
    assert next(questions(generate, endless, count=1))[0]["answer"] == "Rome"
    assert min(sizes) > 100


def test_questions_take_entities_then_noun_phrases_then_second_questions():
    tally = Counter()
    [few], [some], [every] = (
        questions(asking, [{"context": PASSAGE}], count=count, tally=tally) for count in (3, 6, 50)
    )
    assert {pair["answer"] for pair in few} == {"Ada Quill", "Norway", "1871"}
    assert len({pair["answer"] for pair in some} | {"a lighthouse", "the bright lamp"}) == 6
    assert len({pair["question"] for pair in every}) == len(every) == 12
    assert [pair["score"] for pair in every] == [-1] * 6 + [-2] * 6
    assert tally == {"fewer questions than asked for": 1}


def test_a_passage_without_answers_is_counted():
    tally = Counter()
    found = questions(asking, [{"context": "..."}, {"context": PASSAGE}], count=1, tally=tally)
    assert list(map(len, found)) == [0, 1]
    assert tally == {"no answer to ask about": 1}


def test_questions_cover_a_long_document():
    document = " ".join(f"The mill was rebuilt in {year}." for year in range(1000, 2000)) * 5
    [pairs] = questions(asking, [{"context": document}], count=4)
    assert all(document[pair["answer_start"] :].startswith(pair["answer"]) for pair in pairs)
    assert sorted(4 * pair["answer_start"] // len(document) for pair in pairs) == [0, 1, 2, 3]


@given(st.lists(st.sampled_from(["word " * 90, "End. Next", "\n\n", "x" * 900]), max_size=20).map("".join))
def test_windows_tile_the_text(text):
    pieces = list(windows(text))
    assert "".join(piece for _, piece in pieces) == text
    assert all(text.startswith(piece, start) and 0 < len(piece) <= WINDOW_CHARACTERS for start, piece in pieces)
