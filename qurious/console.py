"""Messages and progress bars, on standard error. Standard output is kept for results."""

import sys
from collections import Counter
from typing import Any

from tqdm import tqdm


def say(message: str) -> None:
    tqdm.write(message, file=sys.stderr)


def report(tally: Counter[str]) -> None:
    """Says what was dropped or cut, if anything was."""
    if counts := (+tally).most_common():
        say(f"Dropped, cut or noted: {'; '.join(f'{count:,} {reason}' for reason, count in counts)}.")


def progress(description: str, **options: Any) -> tqdm:
    """A tqdm bar that draws only on a terminal, so that log files stay readable."""
    return tqdm(desc=description, disable=None, leave=False, dynamic_ncols=True, **options)
