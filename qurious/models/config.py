"""The architectures' sizes and switches. Gin fills them, and a run directory stores them."""

import dataclasses
from typing import Annotated, Literal

from msgspec import Meta

Count = Annotated[int, Meta(gt=0)]


@dataclasses.dataclass(frozen=True)
class TransformerConfig:
    """BERT and RoBERTa differ only in their files; T5 normalises first and has relative positions."""

    family: Literal["bert", "roberta", "t5"] = "bert"
    vocabulary_size: Count = 32000
    width: Count = 768
    layers: Count = 12
    decoder_layers: Count | None = None  # as many as the encoder
    heads: Count = 12
    head_width: Count = 64
    mlp_width: Count = 3072
    activation: Literal["gelu", "gelu_new", "relu"] = "gelu"
    gated: bool = False
    norm_epsilon: float = 1e-5
    max_positions: Count = 512  # BERT and RoBERTa
    buckets: Count = 32  # T5
    max_distance: Count = 128  # T5
    shared: bool = True  # the decoder uses the encoder's embeddings, self-attention and feed-forward
    tied: bool = True  # the output weights are the decoder's embeddings
    scaled_output: bool = False  # T5 1.0 divides the decoder's output by the root of its width
    init_std: float = 0.02

    @property
    def t5(self) -> bool:
        return self.family == "t5"


@dataclasses.dataclass(frozen=True)
class FIQGConfig:
    """The defaults are the paper's."""

    vocabulary_size: Count = 20000  # words with an embedding; the vocabulary sets it
    generated_words: Count = 20000  # those that can be produced without copying; likewise
    min_count: Annotated[int, Meta(ge=0)] = 0  # generate only words that this many rewrites add; 0 for all
    word_width: Count = 300  # the GloVe file's, when there is one
    frozen_words: bool = True
    pos_width: Annotated[int, Meta(ge=0)] = 16
    indicator_width: Annotated[int, Meta(ge=0)] = 3
    combined_indicators: bool = False
    width: Count = 256
    attention_width: Count = 512
    readout_width: Annotated[int, Meta(gt=0, multiple_of=2)] = 128
    # Not in the paper:
    clue_width: Annotated[int, Meta(ge=0)] = 0  # embeds a word's case, and whether the other text has it
    tracking: bool = False  # the decoder follows which input words it has copied
