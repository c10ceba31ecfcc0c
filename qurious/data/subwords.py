"""Subword vocabularies: BERT's, RoBERTa's and T5's own, or SentencePiece trained on the corpus."""

import io
import json
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Self

import numpy as np
import sentencepiece
import tokenizers

from qurious.data import tokenizer_json
from qurious.data.vocabulary import Vocabulary
from qurious.errors import UserError

MAX_REMEMBERED_WORDS = 1_000_000


class _Memo(dict[str, bytes]):
    """The ids of words that follow a space.

    None of these vocabularies has a piece that crosses a single space, so a text's ids are its words'
    ids. Looking a word up is about ten times faster than tokenising it again.
    """

    def __init__(self, tokenize: Callable[[str], Sequence[int]]) -> None:
        self.tokenize = tokenize

    def __missing__(self, word: str) -> bytes:
        if len(self) >= MAX_REMEMBERED_WORDS:
            self.clear()
        ids = np.array(self.tokenize(f" {word}"), np.int32).tobytes()
        if len(word) <= 40:
            self[word] = ids
        return ids


class Subwords(Vocabulary):
    FILES = ("tokenizer.json", "spiece.model")

    def __init__(self, files: dict[str, bytes]) -> None:
        super().__init__(files)
        self._detokenize: Callable[..., str]
        self._tokenize: Callable[[str], Sequence[int]]
        if "tokenizer.json" in files:
            tokenizer, special = tokenizer_json.read(files["tokenizer.json"])
            self.size = tokenizer.get_vocab_size()
            self._tokenize = lambda text: tokenizer.encode(text, add_special_tokens=False).ids
            self._detokenize = tokenizer.decode
        else:
            pieces = sentencepiece.SentencePieceProcessor(model_proto=files["spiece.model"])
            self.size = pieces.get_piece_size()
            self._tokenize = pieces.encode
            self._detokenize = pieces.decode
            marks = (index for index in range(self.size) if pieces.is_control(index) or pieces.is_unknown(index))
            special = {pieces.id_to_piece(index): index for index in marks}

        def find(*names: str) -> int | None:
            return next((special[name] for name in names if name in special), None)

        opening, end, self.pad = find("[CLS]", "<s>"), find("[SEP]", "</s>"), find("[PAD]", "<pad>") or 0
        if end is None:
            raise UserError("the vocabulary has neither [SEP] nor </s> to end a text")
        self.end = end
        self.opening = [] if opening is None else [opening]  # T5 has none, and starts from <pad>
        self.start = self.pad if opening is None else opening
        self._names, self._special = special, set(special.values())
        self._memo = _Memo(self._tokenize)

    @classmethod
    def pretrained(cls, folder: Path) -> Self:
        """The vocabulary of a Hugging Face model folder, in its current or its older files."""
        try:
            return cls.load(folder) if cls.read(folder) else cls._from_older_files(folder)
        except UserError:
            raise
        except Exception as error:  # `tokenizers` raises it bare
            raise UserError(f"{folder}: its vocabulary cannot be read ({error!r:.200}); fetch it again") from error

    @classmethod
    def _from_older_files(cls, folder: Path) -> Self:
        if (folder / "vocab.txt").exists():
            options = folder / "tokenizer_config.json"
            lowercase = json.loads(options.read_bytes()).get("do_lower_case", True) if options.exists() else True
            tokenizer = tokenizers.BertWordPieceTokenizer(str(folder / "vocab.txt"), lowercase=lowercase)
        elif (folder / "merges.txt").exists():
            tokenizer = tokenizers.ByteLevelBPETokenizer(str(folder / "vocab.json"), str(folder / "merges.txt"))
            tokenizer.add_special_tokens(["<s>", "<pad>", "</s>", "<unk>", "<mask>"])
        else:
            raise UserError(f"{folder} has no vocabulary: no tokenizer.json, spiece.model, vocab.txt or merges.txt")
        return cls({"tokenizer.json": tokenizer.to_str().encode()})

    @classmethod
    def train(cls, texts: Iterable[str], size: int) -> Self:
        """A unigram model of at most `size` pieces. Bytes spell whatever the corpus did not hold."""
        model = io.BytesIO()
        try:
            sentencepiece.SentencePieceTrainer.train(
                sentence_iterator=iter(texts),
                model_writer=model,
                vocab_size=size,
                hard_vocab_limit=False,
                byte_fallback=True,
                required_chars="«»",
                max_sentence_length=1 << 16,
                num_threads=4,  # the result depends on it
                pad_id=0,
                eos_id=1,
                unk_id=2,
                bos_id=3,
                minloglevel=2,
            )
        except RuntimeError as error:
            reason = str(error).rpartition("] ")[2].partition(" Increase")[0]
            raise UserError(f"no vocabulary of VOCABULARY_SIZE={size} fits this corpus: {reason}") from error
        return cls({"spiece.model": model.getvalue()})

    def encode(self, text: str, *, continued: bool = False) -> np.ndarray:
        """The ids of a text, without special tokens. Any run of white space counts as one space.

        `continued` says that a space comes before it, which matters to RoBERTa.
        """
        words = text.split()
        first = b""
        if words and not continued:
            first = np.array(self._tokenize(words.pop(0)), np.int32).tobytes()
        return np.frombuffer(first + b"".join(map(self._memo.__getitem__, words)), np.int32)

    def decode(self, ids: Iterable[int]) -> str:
        real = [int(index) for index in ids if index not in self._special and index < self.size]
        return " ".join(self._detokenize(real).split())

    def for_transformers(self) -> tuple[bytes, dict[str, str]]:
        """A `tokenizer.json`, and the special tokens that `tokenizer_config.json` must name."""
        content = self.files.get("tokenizer.json") or tokenizer_json.from_sentencepiece(
            self.files["spiece.model"], self._names
        )
        names = {index: name for name, index in self._names.items()}
        special = {"pad_token": names[self.pad], "eos_token": names[self.end]}
        for name in self._names.keys() & {"<unk>", "[UNK]"}:
            special["unk_token"] = name  # CTranslate2 needs it
        return content, special
