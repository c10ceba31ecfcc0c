"""spaCy's small English pipeline, loaded on first use."""

import functools
import itertools
import re
import sys
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from qurious.errors import UserError

if TYPE_CHECKING:
    from spacy.language import Language
    from spacy.tokens import Doc

MODEL = "en_core_web_sm"
# What a caller can ask for, and the components that supply it. Tokens come with everything.
COMPONENTS = {
    "tags": ("tok2vec", "tagger", "attribute_ruler"),
    "lemmas": ("tok2vec", "tagger", "attribute_ruler", "lemmatizer"),
    "dependencies": ("tok2vec", "tagger", "parser", "attribute_ruler"),
    "entities": ("ner",),
}
BATCH_SIZE = 64
MAX_CHARACTERS = 100_000  # The parser takes about 1 GB for a text of this length.
MAX_STRINGS = 250_000  # The model starts with 85,000.


def parse(texts: Iterable[str], *, needs: Iterable[str] = ()) -> Iterator["Doc"]:
    """One Doc for each text, in order, annotated only with what `needs` names in `COMPONENTS`.

    >>> [token.pos_ for token in next(parse(["Who founded IBM?"], needs=["tags"]))]
    ['PRON', 'VERB', 'PROPN', 'PUNCT']
    """
    wanted = {component for need in needs for component in COMPONENTS[need]}
    texts = iter(texts)
    while batch := list(itertools.islice(texts, BATCH_SIZE)):
        if len(longest := max(batch, key=len)) > MAX_CHARACTERS:
            raise UserError(
                f"the text that starts {longest[:40]!r} has {len(longest):,} characters; "
                f"split it into parts of at most {MAX_CHARACTERS:,}"
            )
        # spaCy remembers every word that it meets, so only a fresh pipeline keeps memory flat.
        if len(pipeline().vocab.strings) > MAX_STRINGS:
            pipeline.cache_clear()
        unwanted = [name for name in pipeline().pipe_names if name not in wanted]
        yield from pipeline().pipe(batch, batch_size=BATCH_SIZE, disable=unwanted)


@functools.cache
def pipeline() -> "Language":
    # spaCy imports PyTorch wherever it finds it, which costs seconds; this model has no use for it.
    hide_torch = "torch" not in sys.modules
    if hide_torch:
        sys.modules["torch"] = None  # type: ignore[assignment]
    try:
        import spacy
    except ImportError as error:
        raise UserError(f"this needs spaCy; run: pip install spacy && python -m spacy download {MODEL}") from error
    finally:
        if hide_torch:
            del sys.modules["torch"]
    if not spacy.util.is_package(MODEL):
        raise UserError(f"this needs spaCy's English model; run: python -m spacy download {MODEL}")
    nlp = spacy.load(MODEL, exclude=["senter"])
    # Peeling punctuation off a run without spaces takes quadratic time, so a long run stays one token.
    nlp.tokenizer.token_match = re.compile(r".{200}").match  # type: ignore[union-attr]
    return nlp
