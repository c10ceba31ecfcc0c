"""Our subword vocabularies as seqio's, and seqio's as ours."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from qurious.data.subwords import Subwords
from qurious.tasks.libraries import seqio, tf


class Vocabulary(seqio.Vocabulary):
    """A model's vocabulary for seqio, whose packers and masks take id 0 for padding.

    In RoBERTa 0 is `<s>`, so there it trades places with `<pad>`. In BERT, T5 and our SentencePiece no id moves.
    """

    def __init__(self, subwords: Subwords) -> None:
        super().__init__()
        self.subwords = subwords

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> Self:
        """From a run directory, a token cache or a Hugging Face model folder."""
        inner = Path(folder).expanduser() / "vocabulary"
        return cls(Subwords.pretrained(inner if inner.is_dir() else inner.parent))

    def swap(self, ids: Sequence[int] | np.ndarray) -> np.ndarray:
        """Turns seqio's ids into the model's, and the model's into seqio's."""
        array, pad = np.asarray(ids, np.int32), self.subwords.pad
        return np.where(array == 0, pad, np.where(array == pad, 0, array))

    @property
    def bos_id(self) -> int:
        return int(self.swap([self.subwords.start])[0])

    @property
    def eos_id(self) -> int:
        return int(self.swap([self.subwords.end])[0])

    @property
    def unk_id(self) -> None:
        return None

    @property
    def _base_vocab_size(self) -> int:
        return self.subwords.size

    def _encode(self, text: str) -> list[int]:
        return self.swap(self.subwords.encode(text)).tolist()

    def _decode(self, ids: Sequence[int] | np.ndarray) -> str:
        return self.subwords.decode(self.swap(ids))

    def _encode_tf(self, text: Any) -> Any:
        def encode(raw: bytes | np.ndarray) -> np.ndarray:
            return np.array(self._encode((raw if isinstance(raw, bytes) else raw.item()).decode()), np.int32)

        return tf.ensure_shape(tf.numpy_function(encode, [text], tf.int32, False), [None])

    def _decode_tf(self, ids: Any) -> Any:
        def decode(rows: np.ndarray) -> np.ndarray:
            texts = [self._decode(rows[index]).encode() for index in np.ndindex(rows.shape[:-1])]
            return np.array(texts, object).reshape(rows.shape[:-1])

        return tf.ensure_shape(tf.numpy_function(decode, [ids], tf.string, False), ids.shape[:-1])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Vocabulary) and other.subwords.digest == self.subwords.digest

    def __hash__(self) -> int:
        return hash(self.subwords.digest)


def as_subwords(theirs: Any) -> Subwords | None:
    """The same vocabulary in a form that a run can carry, if there is one."""
    if isinstance(theirs, Vocabulary):
        return theirs.subwords
    if isinstance(theirs, seqio.SentencePieceVocabulary) and theirs.tokenizer.piece_to_id("</s>") == theirs.eos_id:
        return Subwords({"spiece.model": theirs.sp_model})
    return None


def same_ids(theirs: Any, ours: Subwords) -> bool:
    """Whether each of their ids stands for the same piece in ours, as with T5's two copies of its vocabulary."""
    if (converted := as_subwords(theirs)) is None:
        return False
    return converted.digest == ours.digest or _pieces(converted) == _pieces(ours)[: converted.size]


def _pieces(subwords: Subwords) -> list[str]:
    import sentencepiece
    import tokenizers

    if "tokenizer.json" in subwords.files:
        piece = tokenizers.Tokenizer.from_buffer(subwords.files["tokenizer.json"]).id_to_token
    else:
        piece = sentencepiece.SentencePieceProcessor(model_proto=subwords.files["spiece.model"]).id_to_piece
    return [str(piece(index)).replace("▁<extra_id_", "<extra_id_") for index in range(subwords.size)]
