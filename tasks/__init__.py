"""seqio Tasks and Mixtures, and TFDS sources: the only code that imports TensorFlow."""

from qurious.tasks.builtin import register
from qurious.tasks.vocabulary import Vocabulary

__all__ = ["Vocabulary", "register"]
