"""SQuAD, Natural Questions, XSum and FIRS in their own formats."""

import gzip
import json
from collections import Counter

import pytest

from qurious.corpora.files import find
from qurious.corpora.reading import read


def test_squad_drops_unanswerable_questions_and_counts_them(qurious, write):
    questions = [
        {"id": "1", "question": "Who?", "answers": [{"text": "Ada", "answer_start": 8}]},
        {"id": "2", "question": "Why?", "answers": [], "is_impossible": True},
    ]
    article = {"title": "Ada", "paragraphs": [{"context": "Ada met Ada.", "qas": questions}]}
    outcome = qurious("read", "squad", write("dev-v2.0.json", json.dumps({"version": "v2.0", "data": [article]})))
    assert outcome.lines == [
        {"id": "1", "context": "Ada met Ada.", "answer": "Ada", "answer_start": 8, "question": "Who?"}
    ]
    assert "Dropped 1: unanswerable" in outcome.err


@pytest.mark.parametrize(
    ("task", "entry", "message"),
    [
        ("squad", {"paragraphs": [{"qas": [{}]}]}, "not a well-formed SQuAD entry ('context' is missing)"),
        ("xsum", {"paragraphs": []}, "looks like SQuAD"),
        (
            "firs",
            {"question": "Who?", "rfpairs": [{"rewrite": "Who else?", "triple": ""}]},
            "'fact' is empty",
        ),
    ],
)
def test_a_malformed_entry_is_named(qurious, write, task, entry, message):
    error = qurious("read", task, write("a.json", json.dumps([entry])), fails=True).err
    assert "a.json:1" in error
    assert message in error


PAGE = ["<H1>", "Tea", "</H1>", "<P>", "1\xa0kg", "of", "tea", "and", "milk", "</P>", "<Ul>", "tea", "</Ul>"]


def annotation(paragraph=(3, 10), spans=(), yes_no="NONE"):
    def span(start, end):
        return {"start_token": start, "end_token": end}

    return {
        "long_answer": span(*paragraph),
        "short_answers": [span(*s) for s in spans],
        "yes_no_answer": yes_no,
    }


@pytest.mark.parametrize(
    "document",
    [{"document_text": " ".join(PAGE)}, {"document_tokens": [{"token": token} for token in PAGE]}],
)
def test_nq_keeps_paragraphs_with_a_short_answer(write, document):
    annotations = [
        [annotation((-1, -1)), annotation(), annotation(spans=[(8, 9), (6, 7)]), annotation(spans=[(4, 5)])],
        [annotation((-1, -1))],
        [annotation((10, 13), [(11, 12)])],
        [annotation(yes_no="YES")],
        [annotation((-1, -1)), annotation()],
    ]
    pages = [json.dumps(document | {"question_text": "what is in it", "annotations": a}) for a in annotations]
    tally = Counter()
    (example,) = read("nq", write("nq-dev-00.jsonl.gz", gzip.compress("\n".join(pages).encode())), tally=tally)
    assert example.record == {
        "context": "1\xa0kg of tea and milk",
        "answer": "tea and milk",
        "answer_start": 8,
        "question": "what is in it",
    }
    assert tally == dict.fromkeys(["unanswerable", "answer in a list or table", "yes/no answer", "no short answer"], 1)


def test_xsum_follows_the_official_split_list(qurious, write, tmp_path):
    for identity, body in [(1, "One.\nTwo."), (2, "Three."), (3, ""), (4, "Unlisted.")]:
        sections = f"[SN]TITLE[SN]\nNews\n\n[SN]FIRST-SENTENCE[SN]\nIn short.\n\n[SN]RESTBODY[SN]\n{body}\n"
        write(f"bbc/{identity}.summary", sections)
    assert "not the official ones" in qurious("read", "xsum", tmp_path).err

    lists = {"train": ["2", "3"], "validation": [], "test": ["1"]}
    split_list = write("XSum-TRAINING-DEV-TEST-SPLIT-90-5-5.json", json.dumps(lists))
    for data in (tmp_path, tmp_path / "bbc"):
        tally = Counter()
        assert [(example.split, example.record) for example in read("xsum", data, tally=tally)] == [
            ("test", {"id": "1", "document": "One.\nTwo.", "summary": "In short."}),
            ("train", {"id": "2", "document": "Three.", "summary": "In short."}),
        ]
        assert tally == {"empty document": 1, "in no official split": 1}
        assert split_list in find("xsum", data)
    assert qurious("read", "xsum", tmp_path / "bbc" / "4.summary").lines[0]["document"] == "Unlisted."


def test_firs_gives_one_record_for_each_rewrite(qurious, write):
    pairs = [{"rewrite": f"Which {job} wrote it?", "triple": f"Ada was a {job}"} for job in ("poet", "nurse")]
    entry = {"question": "Who wrote it?", "answer": "Ada", "fact": "Ada did much.", "rfpairs": pairs}
    shared = {"question": "Who wrote it?", "answer": "Ada", "description": "Ada did much."}
    assert qurious("read", "firs", write("test.json", json.dumps([entry]))).lines == [
        shared | {"fact": pair["triple"], "rewrite": pair["rewrite"]} for pair in pairs
    ]


def test_processed_firs_gets_its_case_back_and_its_tags_checked(qurious, write):
    row = {
        "base_question": "where was ada born ?",
        "base_question_letter_cases": "UP LOW UP LOW LOW",
        "facts": ["the poet ada was english"],
        "facts_letter_cases": ["UP LOW UP LOW UP"],
        "target": "where was the english poet ada born ?",
    }
    assert qurious("read", "firs", write("a.json", [row])).lines == [
        {
            "question": "Where was Ada born ?",
            "fact": "The poet Ada was English",
            "rewrite": "Where was the English poet Ada born ?",
        }
    ]
    error = qurious("read", "firs", write("a.json", [row, row | {"facts_pos_tags": ["DT"]}]), fails=True).err
    assert "a.json:2: pos_tags has 1 tags for the 5 tokens" in error


@pytest.mark.parametrize(
    ("task", "path", "sizes", "dropped"),
    [
        ("squad", "squad/dev-v1.1.json", {"validation": 10_570}, {}),
        ("squad", "formats/squad", {"validation": 2910}, {"unanswerable": 3168}),
        ("nq", "nq/validation.jsonl", {"validation": 1244}, {}),
        ("nq", "formats/nq", {"train": 2}, {"unanswerable": 1}),
        ("xsum", "xsum/validation.jsonl", {"validation": 299}, {"empty document": 1}),
        ("firs", "firs", {"train": 4975, "validation": 531, "test": 1400}, {}),
        ("firs", "formats/firs", {"validation": 531, "test": 1400}, {}),
    ],
)
def test_real_corpora_have_their_known_sizes(real_data, task, path, sizes, dropped):
    tally = Counter()
    examples = list(read(task, real_data / path, tally=tally))
    assert (Counter(example.split for example in examples), tally) == (sizes, dropped)
    if task in ("squad", "nq"):
        assert all(r["context"].startswith(r["answer"], r["answer_start"]) for *_, r in examples)
