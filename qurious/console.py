"""Messages and progress bars, on standard error. Standard output is kept for results."""

import sys
from typing import Any

from tqdm import tqdm


def say(message: str) -> None:
    tqdm.write(message, file=sys.stderr)


def progress(description: str, **options: Any) -> tqdm:
    """A tqdm bar that draws only on a terminal, so that log files stay readable."""
    return tqdm(desc=description, disable=None, leave=False, dynamic_ncols=True, **options)
