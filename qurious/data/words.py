"""FIQG's vocabulary of whole lower-case words, with their GloVe vectors if it has any."""

import io
import itertools
import json
from collections import Counter
from collections.abc import Iterable
from typing import Self

import numpy as np

from qurious.corpora import glove
from qurious.data.tagging import words_of
from qurious.data.vocabulary import Vocabulary
from qurious.specs.base import Record

PAD, UNKNOWN, START, END = range(4)
SPECIAL = ["<pad>", "<unk>", "<s>", "</s>"]


class Words(Vocabulary):
    """The first `generated` words can be produced freely; any other must be copied from the input."""

    FILES = ("words.json", "vectors.npy")
    start, end, banned = START, END, (PAD, UNKNOWN, START)

    def __init__(self, files: dict[str, bytes]) -> None:
        super().__init__(files)
        content = json.loads(files["words.json"])
        self.words: list[str] = content["words"]
        self.size, self.generated = len(self.words), content["generated"]
        self.ids = {word: index for index, word in enumerate(self.words) if index >= len(SPECIAL)}
        self.vectors = np.load(io.BytesIO(files["vectors.npy"])) if "vectors.npy" in files else None

    @classmethod
    def train(cls, records: Iterable[Record], size: int, min_count: int, vectors_file: str | None) -> Self:
        """From training records alone. A word is generated if `min_count` rewrites use it without a source."""
        seen: Counter[str] = Counter()
        novel: Counter[str] = Counter()
        texts = words_of(record[field] for record in records for field in ("question", "fact", "rewrite"))
        for question, fact, rewrite in zip(texts, texts, texts, strict=True):
            seen.update(question + fact + rewrite)
            novel.update(sorted(set(rewrite) - set(question + fact)))
        vectors = glove.read(vectors_file, seen, size) if vectors_file else {}
        generated = [word for word, count in novel.most_common() if count >= min_count] if min_count else []
        known = [word for word, count in seen.most_common() if word in vectors or count > 1]
        words = [*SPECIAL, *dict.fromkeys(itertools.chain(generated, known, vectors))][: max(size, 8)]
        content = {"words": words, "generated": min(len(SPECIAL) + len(generated or known), len(words))}
        files = {"words.json": json.dumps(content).encode()}
        if vectors:
            table = np.array(list(vectors.values()))
            random = np.random.default_rng(0).normal(0, table.std(), (len(words), table.shape[1]))
            rows = [vectors.get(word, row) for word, row in zip(words, random, strict=True)]
            np.save(buffer := io.BytesIO(), np.array(rows, np.float32))
            files["vectors.npy"] = buffer.getvalue()
        return cls(files)
