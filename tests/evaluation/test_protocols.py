import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nltk.tokenize import NLTKWordTokenizer
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.rouge.rouge import Rouge
from rouge_score.rouge_scorer import RougeScorer

from qurious.errors import UserError
from qurious.evaluation import meteor
from qurious.evaluation.protocols import PROTOCOLS
from qurious.evaluation.tokens import tokenize

needs_meteor = pytest.mark.skipif(bool(meteor.missing()), reason="needs the meteor extra and Java")
words = st.sampled_from(["the", "mill", "mills", "opened", "opening", "when", "1849", "?"])
sentences = st.lists(words, min_size=1, max_size=12).map(" ".join)
corpora = st.lists(st.tuples(sentences, st.lists(sentences, min_size=1, max_size=3)), min_size=1, max_size=6)

RAW = [
    "Who said \"I can't go\" (in 1,849) to Dr. O'Neil?",
    "The U.S. didn't pay $3.50 for the players' well-known boots... or did it?",
    "She cannot win [sic]; they're gonna lose 20% at 10:30.",
]


def pooled(protocol, corpus, meteor=False):
    rows = [(ours, one, str(n)) for n, (ours, theirs) in enumerate(corpus) for one in theirs]
    predictions, references, sources = zip(*rows, strict=True)
    return PROTOCOLS[protocol].score(predictions, references, sources=sources, meteor=meteor).values


@given(corpora)
def test_bleu_and_rouge_l_equal_the_coco_scorers(corpus):
    references = {n: theirs for n, (_, theirs) in enumerate(corpus)}
    predictions = {n: [ours] for n, (ours, _) in enumerate(corpus)}
    values = pooled("squad", corpus)
    assert values["rougeL"] == pytest.approx(100 * Rouge().compute_score(references, predictions)[0])
    assert values["rougeL"] == pooled("xsum", corpus)["rougeL_coco"]
    for n, theirs in enumerate(Bleu(4).compute_score(references, predictions, verbose=0)[0], 1):
        # Where no n-gram matches, COCO's guard against dividing by zero leaves a little over.
        assert values[f"bleu{n}"] == pytest.approx(100 * theirs, abs=1e-4 if values[f"bleu{n}"] else 3.2)


@pytest.mark.parametrize(("protocol", "stemmed", "key"), [("xsum", True, "rougeL"), ("nq", False, "rougeL_f1")])
@given(corpus=corpora)
def test_rouge_equals_rouge_score(protocol, stemmed, key, corpus):
    scorer, values = (
        RougeScorer(["rouge1", "rouge2", "rougeL"], use_stemmer=stemmed),
        pooled(protocol, corpus),
    )
    theirs = [scorer.score_multi(references, prediction) for prediction, references in corpus]
    for ours, name in [("rouge1", "rouge1"), ("rouge2", "rouge2"), (key, "rougeL")]:
        assert values[ours] == pytest.approx(100 * np.mean([score[name].fmeasure for score in theirs]))


@needs_meteor
def test_meteor_equals_the_java_programs_own_total():
    corpus = [
        ("when was the engine patented ?", ["when was the engine patented ?"]),
        ("who builds big cars ?", ["who is building large automobiles ?", "what is a mill ?"]),
        ("he passed away in zürich ||| today", ["today he died in zürich"]),
        ("", ["an empty prediction"]),
    ]
    ours = pooled("squad", corpus, meteor=True)["meteor"]
    program = meteor._program()

    def ask(*parts, replies=1):
        print(" ||| ".join(parts), file=program.stdin, flush=True)
        return [program.stdout.readline().strip() for _ in range(replies)][-1]

    statistics = [ask("SCORE", *theirs, text.replace("|||", "| | |")) for text, theirs in corpus]
    assert 20 < ours == pytest.approx(100 * float(ask("EVAL", *statistics, replies=len(corpus) + 1)))


def test_missing_java_is_an_error_only_if_meteor_was_asked_for(monkeypatch, capsys):
    monkeypatch.setattr(shutil, "which", lambda name: None)
    with pytest.raises(UserError, match="java"):
        PROTOCOLS["squad"].score(["a"], ["a"], meteor=True)
    for _ in range(2):
        scores = PROTOCOLS["squad"].score(["a"], ["a"])
    assert "meteor" not in scores.values and "meteor:no" in scores.signature
    assert capsys.readouterr().err.count("METEOR is left out") == 1


@pytest.mark.parametrize("text", RAW)
def test_raw_and_treebank_text_give_the_same_tokens(text):
    treebank = " ".join(NLTKWordTokenizer().tokenize(text, convert_parentheses=True)).lower()
    assert tokenize(treebank) == tokenize(text)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_raw_and_stanford_text_score_the_same(protocol):
    raw = ["“It isn’t £4bn” – the BBC (UK) said of the U.S.", "Who paid ‘more’?"]
    stanford = ["`` it is n't # 4bn '' -- the bbc -lrb- uk -rrb- said of the u.s. .", "who paid ` more ' ?"]
    references = ["The BBC (UK) said: “It isn’t £4bn”.", "Who paid ‘less’?"]
    score = PROTOCOLS[protocol].score
    assert score(raw, references, meteor=False).values == score(stanford, references, meteor=False).values
    assert set(score(raw, stanford, meteor=False).values.values()) == {100}


@given(st.text("ab1 .,'\"()-?", max_size=30))
def test_tokens_keep_every_letter_and_digit(text):
    assert [c for c in "".join(tokenize(text)) if c.isalnum()] == [c for c in text if c.isalnum()]


def test_other_scripts_are_scored():
    values = PROTOCOLS["community_qa"].score(["今天天气", "Где мост"], ["今天下雨", "где дом"], meteor=False).values
    assert values["rouge1"] == values["bleu1"] == 50


def test_pooling_scores_the_first_prediction_of_each_source():
    scores = PROTOCOLS["squad"].score(["b", "c", "x"], ["a", "c", "b"], sources=["S.", "t", "s ."], meteor=False)
    assert (scores.count, scores.values["bleu1"]) == (2, 100)
    assert "refs:pooled" in scores.signature


@pytest.mark.parametrize(
    ("protocol", "record", "expected"),
    [
        ("xsum", {"document": " Mr. J. Watt won. He left.\nMore."}, "Mr. J. Watt won."),
        ("community_qa", {"answer": "Use sudo\nIt works."}, "Use sudo"),
        ("firs", {"question": "Who?", "fact": "A fact."}, "Who?"),
        ("nq", {"context": "It rained. Ann won. Bob lost.", "answer": "Ann"}, "Ann won."),
        ("squad", {"context": "Ann won. Ann left.", "answer": "Ann", "answer_start": 9}, "Ann left."),
        ("squad", {"context": "Go. Ann won. Bob lost. End.", "answer": "won. Bob"}, "Ann won. Bob lost."),
    ],
)
def test_baselines(protocol, record, expected):
    assert PROTOCOLS[protocol].baseline.predict(record) == expected


def test_questions_are_scored_without_the_heavy_libraries():
    program = (
        "import sys; from qurious.evaluation import comparison, protocols;"
        "comparison.compare({'a': protocols.PROTOCOLS['firs'].score(['a'], ['a'], meteor=False)});"
        "print(*sys.modules)"
    )
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert not {"nltk", "spacy", "jax", "tensorflow", "rouge_score", "scipy"} & set(loaded.split())


@needs_meteor
def test_the_firs_copy_baseline(real_data):
    entries = json.loads((real_data / "firs/test.json").read_text())
    pairs = [(PROTOCOLS["firs"].baseline.predict(one), pair["rewrite"]) for one in entries for pair in one["rfpairs"]]
    values = PROTOCOLS["firs"].score(*zip(*pairs, strict=True)).values
    on_the_authors_tokens = {"bleu1": 52.6, "bleu4": 41.5, "meteor": 34.3, "rougeL": 69.1}
    assert {key: values[key] for key in on_the_authors_tokens} == pytest.approx(on_the_authors_tokens, abs=0.5)
