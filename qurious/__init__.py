"""Question-generation pretraining, fine-tuning and evaluation in JAX."""

import os
from typing import TYPE_CHECKING

from qurious.errors import UserError

if TYPE_CHECKING:
    from qurious.runs.generator import Generator

__all__ = ["UserError", "load"]


def load(path: str | os.PathLike[str], task: str | None = None) -> "Generator":
    """Opens a run at its best checkpoint, one `checkpoint_<step>` folder of it, or an exported model.

    `task` reads another task's records, as the paper's zero-shot summariser does.
    """
    from qurious.runs import generator, origins

    return generator.Generator(origins.trained(os.fspath(path)), task)
