"""The one exception that stands for a user's mistake."""

import difflib
from collections.abc import Iterable


class UserError(Exception):
    """A mistake in a command, a setting or a file. Its message names the place and the fix."""


def unknown(kind: str, name: str, known: Iterable[str]) -> UserError:
    """The error for a misspelt name: it offers the nearest known one, or else lists them all."""
    choices = {choice.lower(): choice for choice in sorted(known)}
    if near := difflib.get_close_matches(name.lower(), choices, n=1):
        return UserError(f"unknown {kind} {name!r}; did you mean {choices[near[0]]!r}?")
    return UserError(f"unknown {kind} {name!r}; choose from {', '.join(choices.values())}")
