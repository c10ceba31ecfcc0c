import json
import statistics
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from qurious.data import english
from qurious.errors import UserError
from qurious.facts import batches
from qurious.facts.extraction import extract
from qurious.facts.words import content_words

SOUP = "Acme It is a red firm , . ( ) and in Rome that sells \n é"


def facts_of(description, entity=""):
    [facts] = extract([{"description": description, "entity": entity}])
    return [fact.text for fact in facts]


def test_candidates_are_the_tangible_entities_of_question_and_answer(qurious, tmp_path):
    qas = [
        {"id": "a", "question": "Who led France in 1960?", "answers": [{"text": "Charles de Gaulle"}]},
        {"id": "b", "question": "How many came in 1960?", "answers": [{"text": "40 percent"}]},
    ]
    path = tmp_path / "squad.json"
    path.write_text(json.dumps({"data": [{"paragraphs": [{"context": "A passage.", "qas": qas}]}]}))
    outcome = qurious("facts", "candidates", path)
    assert [(line["id"], line["entity"], line["entity_type"], line["entity_in"]) for line in outcome.lines] == [
        ("a", "France", "GPE", "question"),
        ("a", "Charles de Gaulle", "PERSON", "answer"),
    ]
    assert outcome.lines[0]["context"] == "A passage."
    assert "Dropped 1: no entity" in outcome.err


def test_facts_are_sentences_propositions_and_noun_phrases(zorblat):
    assert {
        zorblat,
        "Zorblat Engine Works is a Danish multinational shipping company",
        "Zorblat Engine Works is a Danish company",
        "Zorblat Engine Works headquartered in Aarhus",
        "Zorblat Engine Works over 40 countries",
    } <= set(facts_of(zorblat))


def test_references_become_the_name():
    facts = facts_of(
        "Acme (pronounced AK-mee) is a company. It was founded in 1920. The company makes anvils. "
        "Its logo is red. It is said that coyotes buy them."
    )
    assert {"Acme was founded in 1920.", "Acme makes anvils.", "Acme's logo is red."} <= set(facts)
    assert not [fact for fact in facts if "pronounced" in fact or "Acme is said" in fact]


def test_a_persons_it_is_something_else():
    facts = facts_of("Ada Quill was a poet. She wrote a long ballad. It sold badly.")
    assert "Ada Quill wrote a long ballad." in facts
    assert not [fact for fact in facts if "Quill sold" in fact]


def test_the_entity_names_what_the_description_does_not():
    assert "Acme makes anvils." in facts_of("It makes anvils.", "Acme")
    assert facts_of("Danish shipping company", "Acme") == ["Acme Danish shipping company"]


def test_propositions_keep_negation():
    facts = facts_of("Pluto is not a major planet of the Sun.")
    assert all(" not " in fact for fact in facts if "planet" in fact)


@given(st.lists(st.sampled_from(SOUP.split(" ")), max_size=25))
def test_facts_invent_no_word_and_never_repeat(tokens):
    description = " ".join(tokens)
    facts = facts_of(description)
    assert len(set(facts)) == len(facts)
    assert all(content_words(fact) and content_words(fact) <= content_words(description) for fact in facts)


def test_extract_counts_what_it_cannot_use(qurious, jsonl, zorblat):
    outcome = qurious("facts", "extract", jsonl({"description": zorblat}, {"description": "..."}, {"id": 3}))
    assert [line["facts"] for line in outcome.lines] == [facts_of(zorblat)]
    assert "1: no usable fact" in outcome.err
    assert "1: no description" in outcome.err


def test_a_failure_leaves_no_output(qurious, jsonl, tmp_path):
    path = jsonl({"description": "word " * 3000})
    outcome = qurious("facts", "extract", path, "--out", tmp_path / "out.jsonl", fails=True)
    assert "at most 10,000" in outcome.err
    assert list(tmp_path.iterdir()) == [path]
    assert "also an input" in qurious("facts", "extract", path, "--out", path, fails=True).err


def test_map_filters_rewrites_and_writes_what_the_task_reads(qurious, jsonl, tmp_path, zorblat):
    rewrites = {
        "Who founded the Danish company Zorblat in that year?": None,
        "Who founded Zorblat, headquartered in Aarhus, in that year?": None,
        "who founded the danish company Zorblat in that year": "repeats another rewrite",
        "Who set up Zorblat in that year?": "adds nothing from the description",
        "Did Ida Holm found the Danish Zorblat in that year?": "gives away the answer",
        "Where are all the shipping offices?": "too far from the question",
        "Danish Zorblat?": "too short or too long",
        "": "no rewrite",
    }
    shared = {"question": "Who founded Zorblat in that year?", "answer": "Ida Holm", "description": zorblat}
    path = jsonl(*(shared | {"rewrite": rewrite} for rewrite in rewrites))
    for out in (tmp_path / "firs.jsonl", tmp_path / "firs.json"):
        messages = qurious("facts", "map", path, "--out", out).err
        assert set(messages.splitlines()[1:]) == {f"Dropped 1: {why}" for why in rewrites.values() if why}
        assert qurious("read", "firs", out).lines == [
            shared | {"fact": f"Zorblat Engine Works {fact}", "rewrite": rewrite}
            for fact, rewrite in zip(["is a Danish company", "headquartered in Aarhus"], rewrites, strict=False)
        ]
    assert len(qurious("facts", "map", path, "--keep-all").lines) == 7
    assert len(qurious("facts", "extract", tmp_path / "firs.json").lines) == 1


def test_our_facts_fit_firs_rewrites_better_than_the_authors(qurious, real_data):
    def f1(record):
        added, offered = (
            content_words(record[field]) - content_words(record["question"]) for field in ("rewrite", "fact")
        )
        return 2 * len(added & offered) / (len(added) + len(offered) or 1)

    path = real_data / "firs" / "dev-split.json"
    ours, theirs = qurious("facts", "map", path, "--keep-all").lines, qurious("read", "firs", path).lines
    assert [record["rewrite"] for record in ours] == [record["rewrite"] for record in theirs]
    assert statistics.fmean(map(f1, ours)) > statistics.fmean(map(f1, theirs)) + 0.05
    assert statistics.fmean(len(line["facts"]) for line in qurious("facts", "extract", path).lines) <= 12


def test_workers_keep_order_and_read_only_a_little_ahead():
    numbers = iter(range(20_000))
    results = batches.in_parallel(list, numbers, workers=2)
    assert [next(results) for _ in range(3_000)] == list(range(3_000))
    assert next(numbers) < 5_000
    results.close()


def test_only_the_components_asked_for_run():
    [doc] = english.parse(["Who led France?"], needs=["tags"])
    assert [doc.has_annotation(name) for name in ("TAG", "DEP", "ENT_IOB")] == [True, False, False]


def test_a_long_run_of_punctuation_is_one_token():
    assert [len(doc) for doc in english.parse(["(" * 5_000, "((a))"])] == [1, 5]


def test_a_pipeline_that_has_met_many_words_is_replaced(monkeypatch):
    monkeypatch.setattr(english, "MAX_STRINGS", len(english.pipeline().vocab.strings))
    [doc] = english.parse(["zxqvw"])
    list(english.parse(["again"]))
    assert "zxqvw" not in english.pipeline().vocab.strings
    assert doc.text == "zxqvw"


@pytest.mark.parametrize(("missing", "mend"), [("spacy", "pip install spacy"), ("model", "spacy download")])
def test_a_missing_library_or_model_names_its_command(monkeypatch, missing, mend):
    if missing == "spacy":
        monkeypatch.setitem(sys.modules, "spacy", None)
    monkeypatch.setattr(english, "MODEL", "absent_model")
    with pytest.raises(UserError, match=mend):
        english.pipeline.__wrapped__()


def test_spacy_loads_no_other_framework():
    script = (
        "import sys; from qurious.data import english; english.pipeline(); "
        "sys.exit(bool({'torch', 'tensorflow', 'jax'} & sys.modules.keys()))"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
