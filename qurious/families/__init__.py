"""The kinds of model. Each module with a `FAMILY` is one, and no other code has to ask which it has."""

from qurious.discovery import declared
from qurious.errors import UserError, unknown
from qurious.families.base import Family
from qurious.settings import Settings

FAMILIES: dict[str, type[Family]] = {kind.name: kind for kind in declared(__name__, "FAMILY").values()}


def family(settings: Settings) -> Family:
    if len(settings.models) != 1:
        problem = f"both {' and '.join(settings.models)} are set" if settings.models else "no model is set"
        raise UserError(f"{problem}; give one --gin_file=models/....gin, or --gin.INITIAL_CHECKPOINT_PATH")
    (name,) = settings.models
    if name not in FAMILIES:
        raise unknown("model", name, FAMILIES)
    return FAMILIES[name](settings)
