import functools
import shutil

import pytest
import sentencepiece
import transformers
from hypothesis import example, given
from hypothesis import strategies as st

from qurious.data.subwords import Subwords
from qurious.models.pretrained import fetch

NAMES = ["FacebookAI/roberta-base", "google-bert/bert-base-uncased", "google-t5/t5-small", "google/flan-t5-small"]
texts = st.text(
    st.characters(categories=["L", "M", "N", "P", "Sc", "Sm", "So"]) | st.sampled_from(" \nae'"), max_size=60
)


@functools.cache
def both(name):
    return Subwords.pretrained(fetch(name, weights=False)), transformers.AutoTokenizer.from_pretrained(name)


@pytest.mark.parametrize("name", NAMES)
@given(text=texts)
@example(text="Naïve  café's 東京 ☕ costs $3.50 « ﬁne »")
def test_ids_equal_hugging_faces(name, text):
    ours, theirs = both(name)
    assert [*ours.opening, *ours.encode(text), ours.end] == theirs(" ".join(text.split())).input_ids


@pytest.mark.parametrize("name", NAMES)
def test_special_tokens_in_a_text_stay_text(name):
    ours, theirs = both(name)
    ids = ours.encode("a </s> b <s> [SEP] <pad> <mask> <extra_id_0> [CLS]")
    assert not set(ids) & (set(theirs.all_special_ids) - {theirs.unk_token_id})
    assert ours.decode([ours.start, *ours.encode("why not"), ours.end, ours.pad]) == "why not"


@pytest.mark.parametrize(
    ("name", "files"),
    [(NAMES[0], ["vocab.json", "merges.txt"]), (NAMES[1], ["vocab.txt"]), (NAMES[2], ["spiece.model"])],
)
def test_older_tokenizer_files_give_the_same_ids(name, files, tmp_path):
    for file in files:
        shutil.copy(fetch(name, weights=False) / file, tmp_path)
    old, new = Subwords.pretrained(tmp_path), both(name)[0]
    text = "When was the Corliss engine's valve patented, señor?"
    assert (list(old.encode(text)), old.start, old.end) == (list(new.encode(text)), new.start, new.end)


@functools.cache
def trained():
    return Subwords.train([f"The engine number {number} was patented in town." for number in range(200)], 400)


@given(text=texts)
def test_a_trained_vocabulary_agrees_with_sentencepiece_on_any_text(text):
    plain = sentencepiece.SentencePieceProcessor(model_proto=trained().files["spiece.model"])
    assert list(trained().encode(text)) == plain.encode(" ".join(text.split()))
    assert plain.unk_id() not in trained().encode(text)
