"""FIQG's examples: word, tag and copy ids on the way in, and a written sentence on the way out."""

import dataclasses
import itertools
import re
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from qurious.data import tagging
from qurious.data.formatting import Example
from qurious.data.tagging import INDICATORS, POS_TAGS, Token
from qurious.data.words import END, UNKNOWN, Words
from qurious.specs.base import Record

SOURCES = ("question", "fact")
FEATURES = (*(f"{source}{kind}" for source in SOURCES for kind in ("", "_pos", "_mark", "_clue", "_copy")), "targets")
CLUES = 6  # lower case, capitalised or with a digit; times whether the other text has the word

_POS_IDS = {tag: index for index, tag in enumerate(POS_TAGS)}
_NO_SPACE_BEFORE = re.compile(r"[,.?!;:%)\]}”’'/–-]+|['’](s|re|ve|ll|d|m)|n['’]t", re.IGNORECASE)
_NO_SPACE_AFTER = re.compile(r"[(\[{$£€#“‘/–-]")


@dataclasses.dataclass(frozen=True)
class CopyFormatter:
    """A word that cannot be generated gets an id of its own example's, after the generated ones."""

    vocabulary: Words
    lengths: Mapping[str, int]

    def encode(self, records: Sequence[Record], tally: Counter[str]) -> list[Example]:
        rewrites = tagging.words_of(record.get("rewrite", "") for record in records)
        return [
            self._example(texts, rewrite, tally) for texts, rewrite in zip(tagging.tag(records), rewrites, strict=True)
        ]

    def _example(self, texts: Sequence[list[Token]], rewrite: list[str], tally: Counter[str]) -> Example:
        known, generated = self.vocabulary.ids, self.vocabulary.generated
        for source, tokens in zip(SOURCES, texts, strict=True):
            tally[f"{source} cut"] += len(tokens) > self.lengths[source]
        texts = [tokens[: self.lengths[source]] for source, tokens in zip(SOURCES, texts, strict=True)]
        words = dict.fromkeys(token.word for tokens in texts for token in tokens)
        extra = dict(
            zip((word for word in words if known.get(word, generated) >= generated), itertools.count(generated))
        )

        def output_id(word: str) -> int:
            return extra.get(word) or (known[word] if known.get(word, generated) < generated else UNKNOWN)

        arrays: dict[str, Sequence[int]] = {}
        for source, tokens, other in zip(SOURCES, texts, texts[::-1], strict=True):
            others = {token.word for token in other}
            arrays[source] = [known.get(token.word, UNKNOWN) for token in tokens]
            arrays[f"{source}_pos"] = [_POS_IDS.get(token.pos, 0) for token in tokens]
            arrays[f"{source}_mark"] = [INDICATORS.index(token.indicator) for token in tokens]
            arrays[f"{source}_clue"] = [2 * _shape(token.text) + (token.word in others) for token in tokens]
            arrays[f"{source}_copy"] = [output_id(token.word) for token in tokens]
        # The words as they were written travel with the example, so that decoding a cache needs no spaCy.
        arrays["spelling"] = list("\n".join(token.text + " " * token.spaced for token in texts[0] + texts[1]).encode())
        if rewrite:
            tally["target cut"] += len(rewrite) >= self.lengths["targets"]
            arrays["targets"] = [*map(output_id, rewrite[: self.lengths["targets"] - 1]), END]
        return {name: np.array(values, np.int32) for name, values in arrays.items()}

    def decode(self, ids: Sequence[int], example: Example) -> str:
        written = example["spelling"].astype(np.uint8).tobytes().decode().split("\n")
        sources = np.concatenate([example[f"{source}_copy"] for source in SOURCES]).tolist()
        asked, text = len(example["question"]), ""
        for before, word, after in zip([None, *ids], ids, [*ids[1:], None], strict=False):
            if word in self.vocabulary.banned or (word not in sources and word >= self.vocabulary.generated):
                continue

            def context(place: int, before: int | None = before, after: int | None = after) -> int:
                return (place > 0 and sources[place - 1] == before) + (sources[place + 1 : place + 2] == [after])

            # Of a word's places in the input, the one with the same neighbours has the right case.
            place = max((index for index, each in enumerate(sources) if each == word), key=context, default=None)
            token = self.vocabulary.words[word] if place is None else written[place].rstrip(" ")
            if place and place < asked and sources[place - 1] == before and token != "?":
                spaced = written[place - 1].endswith(" ") and not re.fullmatch(r"[,.]", token)
            else:
                spaced = _needs_space(text, token)
            text += " " * (spaced and bool(text)) + token
        return text[:1].upper() + text[1:]


def _shape(text: str) -> int:
    return 2 if any(map(str.isdigit, text)) else int(text[0].isupper())


def _needs_space(text: str, token: str) -> bool:
    if text.count('"') % 2 and (token == '"' or text.endswith('"')):
        return False
    return not (_NO_SPACE_BEFORE.fullmatch(token) or _NO_SPACE_AFTER.fullmatch(text[-1:]))
