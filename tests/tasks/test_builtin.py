import json
from pathlib import Path

import numpy as np
import pytest
import tokenizers
from hypothesis import given
from hypothesis import strategies as st

from qurious import UserError
from qurious.data.cache import Cache
from qurious.data.subwords import Subwords
from qurious.evaluation.protocols import PROTOCOLS
from qurious.tasks import Vocabulary, register
from qurious.tasks.libraries import seqio, tf
from qurious.tasks.vocabulary import same_ids

LENGTHS = {"inputs": 40, "targets": 12}


def record(task, n):
    passage = f"Café {n} is old. " * (n % 5) + f"The mill opened in {1800 + n}. It shut in {1800 + n}."
    question = f"When did the mill number {n} open?"
    offset = {"answer_start": passage.rindex(str(1800 + n))} if n % 2 else {}
    return {
        "community_qa": {"answer": passage, "question": question},
        "xsum": {"document": passage, "summary": question},
        "firs": {"question": question, "fact": passage, "rewrite": question, **({"answer": "x"} if n % 2 else {})},
    }.get(task, {"context": passage, "answer": str(1800 + n), "question": question, **offset})


@pytest.mark.parametrize("task", PROTOCOLS)
def test_a_task_gives_the_ids_of_the_token_cache(task, qurious, roberta, write_records, tmp_path):
    write_records(tmp_path / "train.jsonl", [record(task, n) for n in range(90)])
    write_records(tmp_path / "dev.jsonl", [record(task, n) for n in range(90, 95)])
    flags = [f"--gin.PRETRAINED={roberta}", "--gin.WARM_START=False", f"--gin.TASK_FEATURE_LENGTHS={LENGTHS}"]
    done = qurious("prepare", f"--gin_file=tasks/{task}.gin", f"--gin.DATA={tmp_path}", "--gin.LANGUAGE=any", *flags)
    cache = Cache(Path(done.out.strip()))

    register(task, tmp_path, roberta, language=None)
    ours = seqio.get_mixture_or_task(task)
    assert set(ours.splits) == set(cache.splits) == {"train", "heldout", "validation"}
    for name, split in cache.splits.items():
        examples = list(ours.get_dataset(LENGTHS, name, shuffle=False).as_numpy_iterator())
        assert len(examples) == len(split) == ours.num_input_examples(name)
        for index, example in enumerate(examples):
            for feature in LENGTHS:
                assert 0 not in example[feature]
                assert ours.output_features[feature].vocabulary.swap(example[feature]).tolist() == list(
                    split[index][feature]
                )
    texts = [example["targets_pretokenized"].decode() for example in examples]
    assert ours.predict_metric_fns[0](texts, texts)["bleu4"] == pytest.approx(100)


def test_seqios_packer_keeps_robertas_first_token(roberta, write_records, tmp_path):
    write_records(tmp_path / "test.jsonl", [{"document": "The mill", "summary": "mill"}] * 3)
    task = register("xsum", tmp_path, roberta, name="news")
    converter = seqio.EncDecFeatureConverter(pack=True)
    (row,) = seqio.get_dataset("news", LENGTHS, converter, "test", shuffle=False).as_numpy_iterator()
    vocabulary, real = task.output_features["inputs"].vocabulary, row["encoder_segment_ids"] > 0
    one = [0, *vocabulary.subwords.encode("The mill"), 2]
    assert vocabulary.swap(row["encoder_input_tokens"][real]).tolist() == one * 3
    assert row["encoder_segment_ids"][real].tolist() == np.repeat([1, 2, 3], len(one)).tolist()


def test_the_vocabulary_is_robertas_own(roberta):
    ours = Vocabulary.load(roberta)
    theirs = tokenizers.ByteLevelBPETokenizer(str(roberta / "vocab.json"), str(roberta / "merges.txt"))

    @given(st.lists(st.text("mil é漢🙂?", min_size=1).filter(str.strip), min_size=1))
    def check(words):
        text = " ".join(" ".join(words).split())
        assert ours.encode(text) == ours.encode_tf(tf.constant(text)).numpy().tolist() == theirs.encode(text).ids
        ids = [ours.bos_id, *ours.encode(text), ours.eos_id, 9, 0]
        assert ours.decode(ids) == ours.decode_tf(tf.constant([ids])).numpy()[0].decode() == text

    check()
    assert (ours.pad_id, ours.bos_id, ours.eos_id, ours) == (0, 1, 2, Vocabulary.load(roberta))


def test_two_copies_of_one_vocabulary_are_known_as_such(spiece, roberta, tmp_path):
    """T5's comes as a SentencePiece model in seqio, and as tokenizer.json from Hugging Face."""
    (tmp_path / "spiece.model").write_bytes(spiece)
    theirs = seqio.SentencePieceVocabulary(str(tmp_path / "spiece.model"))
    assert same_ids(theirs, Subwords({"tokenizer.json": Subwords.load(tmp_path).for_transformers()[0]}))
    assert not same_ids(theirs, Subwords.pretrained(roberta))


def test_several_sources_form_a_mixture(roberta, write_records, tmp_path):
    write_records(tmp_path / "own-train.jsonl", [record("community_qa", n) for n in range(2)])
    yahoo = [{"question": f"Why {n}?", "answer": f"So {n}.", "nbestanswers": []} for n in range(6)]
    (tmp_path / "nfL6-train.json").write_text(json.dumps(yahoo))

    mixture = register("community_qa", tmp_path, roberta, language=None)
    sizes = {task.name: task.num_input_examples("train") for task in mixture.tasks}
    assert mixture.rate_per_task_name == sizes
    assert sizes.keys() == {"community_qa.records", "community_qa.yahoo"}

    mixture = register("community_qa", tmp_path, roberta, name="own", language=None, rates={"records": 1, "yahoo": 0})
    drawn = mixture.get_dataset(LENGTHS, seed=0, copy_pretokenized=True).take(6).as_numpy_iterator()
    assert [b"mill" in example["targets_pretokenized"] for example in drawn] == [True] * 6
    with pytest.raises(UserError, match="a rate for each of"):
        register("community_qa", tmp_path, roberta, name="bad", language=None, rates={"yahoo": 1})
