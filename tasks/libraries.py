"""TensorFlow, seqio and TFDS, imported quietly, off the network and off the accelerators. Import them from here."""

import contextlib
import logging
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from qurious.errors import UserError


@contextlib.contextmanager
def _silence() -> Iterator[None]:
    """TensorFlow's first messages come before its logging starts, so no log level stops them."""
    sys.stderr.flush()
    saved = os.dup(2)
    with Path(os.devnull).open("w") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    try:
        yield
    finally:
        sys.stderr.flush()
        os.dup2(saved, 2)
        os.close(saved)


os.environ.setdefault("NO_GCE_CHECK", "true")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
try:
    with _silence():
        import seqio
        import tensorflow as tf
        import tensorflow_datasets as tfds
        from tensorflow_datasets.core.utils import gcs_utils

        # It raises if the program has put TensorFlow on a GPU already, which is then its own choice.
        with contextlib.suppress(RuntimeError):
            tf.config.set_visible_devices([], "GPU")
        tf.config.list_logical_devices()  # starts the runtime, which prints too
except ImportError as error:
    raise UserError(
        f"seqio tasks and TFDS data need TensorFlow and seqio ({error}); install the `seqio` extra"
    ) from error

gcs_utils._is_gcs_disabled = True
tf.get_logger().setLevel(logging.ERROR)

__all__ = ["seqio", "tf", "tfds"]
