"""The version of a run directory's format. A migration from an older one belongs here."""

import json
from typing import Any

from qurious import storage
from qurious.errors import UserError

FORMAT = 1


def read_description(folder: storage.AnyPath) -> dict[str, Any] | None:
    """The contents of `run.json` as plain values, or None if the folder is no run."""
    file = folder / "run.json"
    if not file.exists():
        return None
    try:
        content = json.loads(file.read_bytes())
        if content["format"] > FORMAT:
            raise UserError(
                f"{folder} has format {content['format']}, and this Qurious reads up to {FORMAT}; upgrade it"
            )
        if not isinstance(content["settings"]["data"]["task"], str):
            raise TypeError("it names no task")
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"{file} is damaged ({error!r}); restore it") from error
    return content
