"""Reads a Hugging Face model folder, local or from the hub, without PyTorch."""

import functools
import json
import re
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  (teaches NumPy the bfloat16 of some checkpoints)
import numpy as np
import safetensors

from qurious.errors import UserError
from qurious.models import huggingface
from qurious.models.config import TransformerConfig

_DESCRIPTION = ["config.json", "tokenizer.json", "tokenizer_config.json", "spiece.model", "vocab.*", "merges.txt"]


def fetch(name: str, *, weights: bool) -> Path:
    """A local folder as it is, or a hub model's, which asks the network only if it is not yet on disk."""
    if (folder := Path(name).expanduser()).is_dir():
        return folder
    if not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", name) or Path(name.partition("/")[0]).is_dir():
        raise UserError(f"{name}: no such folder")
    import huggingface_hub

    if isinstance(config := huggingface_hub.try_to_load_from_cache(name, "config.json"), str):
        folder = Path(config).parent
        has_vocabulary = any((folder / file).exists() for file in ("tokenizer.json", "spiece.model", "vocab.txt"))
        if has_vocabulary and (not weights or (folder / "model.safetensors").exists()):
            return folder
    patterns = _DESCRIPTION + (["model*.safetensors"] if weights else [])
    try:
        return Path(huggingface_hub.snapshot_download(name, allow_patterns=patterns))
    except Exception as error:  # the hub client raises its HTTP library's errors as well as its own
        reason = str(error).partition("\n")[0]
        raise UserError(f"{name}: no such folder, and the Hugging Face hub did not serve it ({reason})") from error


class Pretrained:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        try:
            self.description = json.loads((folder / "config.json").read_bytes())
            self._fields = huggingface.architecture(self.description, str(folder))
        except (OSError, ValueError, TypeError, KeyError, AttributeError, ArithmeticError) as error:
            raise UserError(f"{folder}: not a Hugging Face model folder with a sound config.json ({error})") from error
        # BERT or RoBERTa alone: its one stack starts both of ours, and it has no cross-attention.
        self.encoder_only = self.description.get("model_type") in huggingface.FIRST_POSITION

    def architecture(self) -> dict[str, Any]:
        fields = dict(self._fields)
        if self.encoder_only or not any(self.folder.glob("model*.safetensors")):
            return fields
        # What is tied shows only in the tensors: transformers 5 drops or ignores the settings that said so.
        if fields["family"] != "t5":
            twins = [
                (name, f"decoder.{fields['family']}.{name[8:]}")
                for name in self._tensors
                if name.startswith("encoder.e")
            ]
            same = (
                theirs in self._tensors and np.array_equal(self._read(ours), self._read(theirs))
                for ours, theirs in twins
            )
            fields["shared"] = fields["layers"] == fields["decoder_layers"] and all(same)
        elif "lm_head.weight" in self._tensors:
            fields["tied"] = np.array_equal(self._read("lm_head.weight"), self._read("shared.weight"))
        return fields

    def weight(self, config: TransformerConfig, name: str, shape: tuple[int, ...]) -> np.ndarray | None:
        """One of our weights, or None for the cross-attention that a lone encoder cannot have."""
        if self.encoder_only and name.startswith("cross."):
            return None
        tensors, transposed = huggingface.locate(config, name)
        expected = (*shape[:-1], shape[-1] // len(tensors))
        by_word = name.endswith("words") or name == "head.bias"
        expected = (config.vocabulary_size, *shape[1:]) if by_word else expected
        skipped = huggingface.FIRST_POSITION.get(config.family, 0) if name.endswith("positions") else 0
        expected = (expected[0] + skipped, *expected[1:])
        parts = [self._read(tensor, expected[::-1] if transposed else expected) for tensor in tensors]
        parts = [part.T if transposed else part[skipped:] for part in parts]
        if len(parts) > 1:
            by_head = [part.reshape(*shape[:-1], config.heads, config.head_width) for part in parts]
            return np.stack(by_head, axis=-2).reshape(shape)
        if name.endswith("positions") and not config.t5:
            # Every token has type 0, so that embedding is a constant.
            return parts[0] + self._read(tensors[0].replace("position_", "token_type_"))[0]
        return np.pad(parts[0], [(0, size - has) for size, has in zip(shape, parts[0].shape, strict=True)])

    @functools.cached_property
    def _tensors(self) -> dict[str, tuple[Path, str]]:
        tensors: dict[str, tuple[Path, str]] = {}
        for file in sorted(self.folder.glob("model*.safetensors")):
            try:
                with safetensors.safe_open(file, "numpy") as opened:
                    tensors |= {self._plain(key): (file, key) for key in opened.keys()}  # noqa: SIM118
            except safetensors.SafetensorError as error:
                raise UserError(f"{file}: {error}") from error
        if not tensors:
            raise UserError(f"{self.folder} has no model.safetensors; transformers' save_pretrained writes one")
        return tensors

    def _plain(self, key: str) -> str:
        key = key.replace("LayerNorm.gamma", "LayerNorm.weight").replace("LayerNorm.beta", "LayerNorm.bias")
        return re.sub(r"^(bert|roberta)\.", "", key)

    def _read(self, tensor: str, shape: tuple[int, ...] | None = None) -> np.ndarray:
        tensor = self._plain(tensor.partition(".")[2]) if self.encoder_only else tensor
        if tensor not in self._tensors:
            raise UserError(f"{self.folder}: the tensor {tensor} is missing")
        file, key = self._tensors[tensor]
        with safetensors.safe_open(file, "numpy") as opened:
            value = opened.get_tensor(key)
        if shape is not None and value.shape != shape:
            raise UserError(f"{self.folder}: the tensor {key} has shape {value.shape}, but the model needs {shape}")
        return value.astype(np.float32, copy=False)
