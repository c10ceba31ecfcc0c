"""Finds what a package's modules declare, so that a new task or model needs no line elsewhere."""

import importlib
import pkgutil
from typing import Any


def declared(package: str, name: str) -> dict[str, Any]:
    """The value of `name` in each module that has one, by the module's own name."""
    found = pkgutil.iter_modules(importlib.import_module(package).__path__)
    modules = {each.name: importlib.import_module(f"{package}.{each.name}") for each in found}
    return {stem: getattr(module, name) for stem, module in modules.items() if hasattr(module, name)}
