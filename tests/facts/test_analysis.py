import json

import pytest

from qurious.facts.analysis import sbak


def test_sbak_by_hand():
    first = [("dogs", "chase", "nsubj"), ("cats", "chase", "dobj")], 3
    second = [("dogs", "chase", "nsubj"), ("mice", "chase", "dobj"), ("big", "mice", "amod")], 4
    # dogs-dogs 2, dogs-mice 0.5, cats-dogs 0.5, cats-mice 1.
    assert sbak(first, second) == sbak(second, first) == pytest.approx(4 / 7)


def test_a_small_set_by_hand(qurious, jsonl):
    shared = {"question": "Who sells boats?", "fact": "Boats are red"}
    rewrites = ["Who sells red boats?", "Who sells big red boats?"]
    path = jsonl(*(shared | {"rewrite": rewrite} for rewrite in rewrites), name="train.jsonl")
    report = json.loads(qurious("facts", "analyze", path, "--json").out)
    assert report["splits"] == {"train": {"questions": 1, "rewrites": 2, "average": 2}}
    assert report["jaccard_question"] == pytest.approx((2 / 3 + 2 / 4) / 2)
    assert report["jaccard_among"] == pytest.approx(3 / 4)
    assert report["added_words"]["adpositions_adjectives_determiners"] == 100
    assert "0.7500" in qurious("facts", "analyze", path).out


def test_one_rewrite_has_no_similarity_among_rewrites(qurious, jsonl):
    path = jsonl({"question": "Who sells boats?", "fact": "Boats are red", "rewrite": "Who sells red boats?"})
    assert json.loads(qurious("facts", "analyze", path, "--json").out)["sbak_among"] is None
    assert " -" in qurious("facts", "analyze", path).out


def test_firs_matches_table_4(qurious, real_data):
    report = json.loads(qurious("facts", "analyze", real_data / "firs" / "test.json", "--json").out)
    published = {"sbak_among": 0.6285, "sbak_question": 0.7412, "jaccard_among": 0.4033}
    published["jaccard_question"] = 0.5178
    assert {name: report[name] for name in published} == pytest.approx(published, abs=0.05)
    assert list(report["added_words"].values()) == pytest.approx([37.02, 32.68, 9.2, 21.1], abs=5)
