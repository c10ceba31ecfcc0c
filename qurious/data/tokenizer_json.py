"""Hugging Face's `tokenizer.json`: reading it safely, and making one from a SentencePiece model."""

import json

import tokenizers
from tokenizers import decoders, models, normalizers, pre_tokenizers, processors

from qurious.errors import UserError


def read(content: bytes) -> tuple[tokenizers.Tokenizer, dict[str, int]]:
    """A tokenizer for which a user's "</s>" is plain text, and its special tokens."""
    try:
        description = json.loads(content)
        special = {token["content"]: token["id"] for token in description["added_tokens"] if token["special"]}
        if isinstance(description["model"]["vocab"], list):  # a unigram model also has them as pieces
            for piece in description["model"]["vocab"]:
                piece[0] = f"special {piece[0]}" if piece[0] in special else piece[0]
            description["added_tokens"] = [token for token in description["added_tokens"] if not token["special"]]
            content = json.dumps(description).encode()
        tokenizer = tokenizers.Tokenizer.from_buffer(content)
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"tokenizer.json cannot be read: {error}") from error
    tokenizer.encode_special_tokens = True
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer, special


def from_sentencepiece(content: bytes, special: dict[str, int]) -> bytes:
    from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]

    proto = ModelProto.FromString(content)
    pieces = [(piece.piece, piece.score) for piece in proto.pieces]
    tokenizer = tokenizers.Tokenizer(models.Unigram(pieces, special["<unk>"], proto.trainer_spec.byte_fallback))
    tokenizer.normalizer = normalizers.Precompiled(proto.normalizer_spec.precompiled_charsmap)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()])
    spaces = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(left=1)]
    tokenizer.decoder = decoders.Sequence(spaces)
    template = "<s> $A </s>" if "<s>" in special else "$A </s>"
    tokenizer.post_processor = processors.TemplateProcessing(template, special_tokens=list(special.items()))
    tokenizer.add_special_tokens(list(special))
    return tokenizer.to_str().encode()
