"""The Transformer, in BERT's style or in T5's."""

import dataclasses

from qurious.errors import UserError
from qurious.families.base import Family
from qurious.models.attention.selection import choose
from qurious.models.compute import Compute
from qurious.models.config import TransformerConfig
from qurious.models.transformer import Transformer
from qurious.settings import Settings


class TransformerFamily(Family):
    name, config_type = "Transformer", TransformerConfig
    config: TransformerConfig

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        for name, length in (self.lengths | {"max_length": settings.search.max_length or 0}).items():
            if length > (limit := self._positions):
                raise UserError(f"a length of {length} for {name} is past the model's {limit} positions; lower it")
        if self.config.shared and self.config.decoder_layers not in (None, self.config.layers):
            raise UserError("a shared decoder is as deep as its encoder; set Transformer.shared = False")

    def model(self, compute: Compute) -> Transformer:
        config = self.config
        attention = self.settings.hardware.attention or choose(
            compute.platform, compute.precision, config.head_width, config.t5, compute.attention_dropout
        )
        return Transformer(config, dataclasses.replace(compute, attention=attention), max(self.lengths.values()))

    def activations(self, remat: bool) -> int:
        config = self.config
        per_layer = 12 * config.width + (3 if config.gated else 2) * config.mlp_width
        per_token = per_layer * 2 + config.layers * config.width if remat else config.layers * per_layer
        return self.row_length * per_token + self.lengths["targets"] * (per_token + 4 * config.vocabulary_size)

    @property
    def learning_rate(self) -> float:
        if self.config.width <= 256:
            return 2e-3
        if self.config.t5:
            return 5e-4 if self.config.width <= 512 else 3e-4
        return 1e-4 if self.config.width <= 768 else 5e-5

    @property
    def epochs(self) -> float:
        return (self.config.t5 and self.settings.start.warm and self.spec.t5_epochs) or self.spec.epochs

    @property
    def formatting(self) -> str:
        return "labelled" if self.config.t5 else "separated"

    def default_lengths(self) -> dict[str, int]:
        return {name: min(length, self._positions) for name, length in super().default_lengths().items()}

    @property
    def _positions(self) -> int:
        return 1 << 30 if self.config.t5 else self.config.max_positions


FAMILY = TransformerFamily
